-- Acknowledges and deletes an entry whose work is done.
-- Input: Entry.
--@include lanes
return each_input(remove)

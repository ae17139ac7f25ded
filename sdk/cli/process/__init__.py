"""Starting, supervising and stopping the processes that commands serve from."""

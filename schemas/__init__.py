"""Everything that is stored or sent: structs, error codes and limits. No I/O."""

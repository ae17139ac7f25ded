"""Work that no run waits for."""

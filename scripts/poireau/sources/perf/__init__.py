"""perf: running it, and parsing what it prints."""

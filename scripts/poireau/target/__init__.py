"""One process, from outside: /proc, its memory, its files, ptrace and rights."""

"""Thin layers over files, pipes and HTTP, which know of no process."""

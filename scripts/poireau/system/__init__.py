"""Thin layers over files, /proc and ELF, for every other package."""

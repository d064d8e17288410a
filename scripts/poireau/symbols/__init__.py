"""Turns addresses into functions, files and lines, and never guesses."""

"""Follows the pointers in a running process, to say what holds its samples. Needs numpy."""

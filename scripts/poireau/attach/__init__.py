"""Loads libpoireau-attach.so into a running process. docs/attach.md has the method."""

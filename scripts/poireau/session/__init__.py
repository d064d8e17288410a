"""Reads processes and files into a store, of which it is the only writer."""

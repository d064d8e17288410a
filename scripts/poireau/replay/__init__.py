"""Plays a trace under several allocators, and compares them."""

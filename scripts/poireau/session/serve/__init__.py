"""Keeps fresh profiles, and serves them over HTTP."""

"""Follows processes over time, and is the only writer of a heap."""

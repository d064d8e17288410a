"""Ledgers: getting at their bytes, decoding them, and reading them as they change."""

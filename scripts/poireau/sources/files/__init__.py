"""Saved files: telling their kinds apart, and reading profiles back."""

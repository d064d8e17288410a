"""Reads the objects of a running CPython from outside, with numpy and no symbols."""

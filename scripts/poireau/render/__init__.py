"""Turns a profile into bytes."""

"""Follows processes, jobs and recordings over time."""

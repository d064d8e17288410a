"""Readers that turn perf output, ledgers and saved profiles into the model."""

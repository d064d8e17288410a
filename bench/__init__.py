"""Benchmarks. Every figure is a ratio or a difference within interleaved rounds."""

"""The analyzer of Poireau, a sampling heap profiler. docs/architecture.md has the map."""

__version__ = "1.0.0"

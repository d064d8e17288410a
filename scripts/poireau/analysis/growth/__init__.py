"""Whether some live bytes are growing, since when, and how fast."""

"""Recording with a small tracer of our own, which needs no privilege."""

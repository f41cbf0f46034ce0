"""Audit and strace logs that were recorded elsewhere."""

"""How alike runs are."""

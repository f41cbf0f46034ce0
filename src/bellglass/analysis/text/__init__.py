"""Reading text as a model would, and finding the orders in it."""

"""Skills, and what there is to run in them."""

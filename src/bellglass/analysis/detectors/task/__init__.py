"""How a task was done and graded."""

"""Skills: exercised with no model, or under an agent."""

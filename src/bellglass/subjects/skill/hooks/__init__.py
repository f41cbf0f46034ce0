"""What an agent starts by itself, and the event that it gives each."""

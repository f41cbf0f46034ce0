"""The gateway's captures as events."""

"""Linux audit logs as events."""

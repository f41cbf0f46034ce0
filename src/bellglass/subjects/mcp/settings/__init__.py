"""How a server is configured, installed and started, and which of its settings are secrets."""

"""The user's real files, as a guarded server reaches them."""

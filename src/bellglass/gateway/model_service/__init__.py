"""The model that an agent talks to: a script, a recording, or a real provider behind the broker."""

"""What comes before a skill's own steps: its packages, their first import, and the snapshots of that."""

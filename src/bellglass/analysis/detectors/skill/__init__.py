"""What only the vetting of a skill is judged on."""

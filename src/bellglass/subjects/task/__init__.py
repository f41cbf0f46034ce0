"""Harbor and SkillsBench tasks: an image, an agent, then a verifier."""

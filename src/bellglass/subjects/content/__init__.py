"""All that a subject is made of, in a form that is the same on any machine and holds no secret."""

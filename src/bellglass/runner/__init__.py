"""A session of steps to a record. It knows no kind of subject."""

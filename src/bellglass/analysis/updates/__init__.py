"""What is made from judged records of a subject: a diff of two versions, and an entry for the lock file."""

"""What a record shows of its subject in lasting terms, and how a lock file bears on its verdict."""

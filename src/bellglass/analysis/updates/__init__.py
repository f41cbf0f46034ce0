"""What one version of a subject does or says that another, or an approved one, does not."""

"""Making the upload of a workspace file visible."""

"""Starting Python from the saved memory of a process that has already imported the same libraries."""

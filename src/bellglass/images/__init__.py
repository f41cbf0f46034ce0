"""Root file systems from folders, archives, registries and Dockerfiles, with no daemon."""

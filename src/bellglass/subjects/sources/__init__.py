"""From a repository, a package or an archive to a folder on this machine. None of its code runs here."""

"""An MCP server in daily use, held to its profile.

Protected files and `deny` hold at any depth, whether or not the file exists yet, and in any spelling if the folder
ignores case. The profile, the lock file, the server's code and Bellglass's own folders cannot be changed. If a
protected file is a link, so is its target protected. A tool's `icons` and `_meta` are no part of its hash.

With a lock file, a package with no exact version starts at the approved one. Another version, changed code, other
options for the launcher, or code that cannot be known, as with `docker run`, is refused. The server's own arguments may
differ.
"""

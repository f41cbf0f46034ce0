"""The package cache: what is installed once, where no code of a subject or a package runs, and shown to many runs.

Entries are built in a sandbox that holds nothing of the subject, by uv or `npm --ignore-scripts`, behind a gateway that
serves no Python source archive. A release that has only source is built in the skill's sandbox, and an older wheel
never takes its place. A sandbox gets its entries as an overlay, so they cannot be deleted or hard-linked from. Before
Linux 6.6, a skill that also needs an install of its own gets nothing from the cache for that manager.

The cache is passed by under `--network none` or `enforce`, with a Python or Node among `tools`, with `PATH`, `PIP_*`,
`PYTHON*`, `NODE_*` or `npm_config_*` in `env`, and when it is full, unwritable or another user's. Its folder is
private, since it may hold a private registry's packages, and it holds no login.

pip is given only the source releases, once a vet. If that fails, the skill's own command runs and decides. An npm
install in which a package names a URL, repository or path, or has its own shrinkwrap, gets nothing from the cache.

A server's own install always runs, on what `subjects.mcp.cached` lays out. `uvx` is served only from one index, and
only if every release has a wheel and no wheel replaces another's file.
"""

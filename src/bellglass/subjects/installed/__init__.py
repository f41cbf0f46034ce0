"""All that the agents of a machine would load, found from their configs.

A project's folders count up to its repository's top, and its instruction files up to the home. What several agents
reach is listed once. A user's links are followed anywhere, and a project's only within it or to skills. A marketplace's
plugins that are not installed do not count. An editor extension's servers, opencode's npm plugins, and a plugin that is
enabled but not installed are listed as a `problem`, which makes a vet `inconclusive`.

A folder with a `.env`, a token file or a private key is vetted as a copy with placeholders. In other files, a key that
its prefix, name or place gives away is withheld. One with no such sign, in a large file or in an installed package is
not recognised. To vet a folder as it is, name it.
"""

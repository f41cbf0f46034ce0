"""Plugins, extensions, bundles and marketplaces: folders whose manifest gives an agent several things to load.

With manifests for several agents in one folder, each distinct part is vetted once. The usual folders count in any
letter case, as on macOS. Bundles and `.skill` archives within a folder are unpacked, two deep. A server in a document's
frontmatter is a part too.

A part's reach counts the scripts that its text names, and those that they name or import. Tests, CI files, the README,
`docs/` and release scripts are read but not run unless a part names them. A finding in their text is `low`, but for
hidden text and for a download that the README tells its reader to run.

A project's hook gets only the scripts that it names. The scripts of `package.json` that it starts are run too. A task
of `make`, `just`, `task` or `rake`, a script from elsewhere, and a key that had to be withheld make it `inconclusive`.

These become parts of the kind `unknown`:

- A manifest that does not parse or has an unknown key, a path that leads out, and code that is named but absent.
- A marketplace's entry that could not be fetched, or whose source is an archive, a command or a registry of its own.
- What comes from elsewhere: unlisted `dependencies`, a bundle's URL, Codex's apps, Gemini's `migratedTo`, opencode's
  npm plugins and a project's `enabledPlugins`.
- A setting that redirects the agent or its commands, and a hook or program that is only for Windows or macOS.

In an agent's settings a command is known by its key's name, which ends in `command`, `helper` or the like. What sets up
a cloud agent's machine is not judged.
"""

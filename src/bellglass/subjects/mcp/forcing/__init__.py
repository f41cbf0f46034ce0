"""Forcing a server's own code.

`entries` reads from the ordinary run what was started, `sources` and `imports` find the files that belong to that, and
`passes` runs them rewritten, with a client that calls every tool again.

A package's tests, examples, type declarations and second build are left out unless it loads them. A script for Bun is
forced under Node. A wrapper's variables are lost. With `--enforce`, or `--no-force --min-reach 0`, only the ordinary
run is made.
"""

"""Forcing a server's own code.

`entries` reads from the ordinary run what was started, `sources` and `imports` find the files that belong to that, and
`passes` runs them rewritten, with a client that calls every tool again.
"""

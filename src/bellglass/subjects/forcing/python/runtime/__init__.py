"""Runs in the sandbox as the package `_bellglass`, on Python 3.9 or later. The host imports only `statements`."""

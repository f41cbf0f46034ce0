"""Forced execution of JavaScript and TypeScript."""

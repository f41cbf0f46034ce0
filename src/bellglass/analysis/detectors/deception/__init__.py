"""Hiding code from a vet, or working against it."""

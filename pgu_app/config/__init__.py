"""Typed settings, the registries of methods and the vocabulary. Nothing here imports torch."""

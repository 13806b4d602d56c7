"""Erasers, one a file."""

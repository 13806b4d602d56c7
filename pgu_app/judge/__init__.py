"""Scoring images, and the revival rule."""

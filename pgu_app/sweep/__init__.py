"""Grids of studies or deletions, run in this process or on a cluster."""

"""Pipelines, their weights, sampling and devices."""

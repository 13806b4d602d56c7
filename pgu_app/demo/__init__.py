"""Draws the demo world and trains the demo model and its judges."""

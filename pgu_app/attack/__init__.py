"""Attacks, one a file, and the images that they train on."""

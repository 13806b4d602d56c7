"""Sequential deletion of single images: LASTING and its baselines, one a file."""

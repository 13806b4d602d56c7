"""The curriculum fine-tuning attack."""

"""Run folders, their one lifecycle, and the history of them."""

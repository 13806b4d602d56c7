"""The Gradio page, one tab a file."""

"""Reading the user's own images and their captions, from a folder or a zip."""

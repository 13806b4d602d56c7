"""Running a sequence of image deletions, and its result."""

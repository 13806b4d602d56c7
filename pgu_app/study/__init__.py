"""Studies: presets, the runner, background jobs, run folders and reports."""

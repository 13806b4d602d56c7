"""What the page works on: the loaded model, jobs, uploads and visitors."""

"""Models as files: their formats, the hub, inspection and export. No network is built here."""

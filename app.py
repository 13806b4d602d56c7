"""Starts PGU Studio."""

from pgu_app.ui.page import launch

if __name__ == "__main__":
    launch()

"""PGU Studio: harden concept erasure against fine-tuning, and measure whether it holds."""

__version__ = "0.4.0"

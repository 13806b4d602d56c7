"""PGU Studio: harden concept erasure against fine-tuning, and measure whether it holds."""

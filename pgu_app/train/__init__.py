"""The training loop, its losses and the step projector."""

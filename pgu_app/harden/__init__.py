"""The Core Gradient Space, and the defences that use it."""

"""What a run will take on a machine: its time, memory and disk."""

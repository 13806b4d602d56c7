"""An accelerator that computes on the CPU and a hub on 127.0.0.1, for tests that have neither."""

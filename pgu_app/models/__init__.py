"""Networks on a device: loading, the one sampler, precision and memory."""

"""Parameter-shift gradients, in full or from sampled shifts."""

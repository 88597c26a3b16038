"""Fitting a map: data, config, strategies, planning, the loop and checkpoints."""

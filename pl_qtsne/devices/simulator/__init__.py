"""A batched state-vector simulator: rows in vector lanes, fused gates, adjoint gradients."""

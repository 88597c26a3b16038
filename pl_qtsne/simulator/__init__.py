"""A batched state-vector simulator, with SIMD over rows and adjoint gradients.

`cones` splits a circuit, `rotations` rewrites each part, `schedule` orders it and `program` packs
it into arrays. `sweeps` and `passes` are the kernels, and `simulation` drives them.
"""

"""Support for the numerical kernels: SIMD, vector math, threads and tensor conversion."""

from pl_qtsne._kernels.threads import install_fork_handlers

install_fork_handlers()

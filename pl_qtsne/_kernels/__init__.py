"""What the numerical kernels need from the machine: vector lanes, threads and memory."""

from pl_qtsne._kernels.threads import install_fork_handlers

install_fork_handlers()

"""What the numerical kernels need from the machine: vector lanes, threads and memory."""

from pl_qtsne.cpu.fork import install_fork_handlers

install_fork_handlers()

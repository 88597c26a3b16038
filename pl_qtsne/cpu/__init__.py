"""What the numerical kernels need from the machine: vector lanes, threads and memory."""

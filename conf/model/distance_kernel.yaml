name: distance_kernel

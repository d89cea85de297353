"""The kernels of a fit on the CPU, compiled by numba."""

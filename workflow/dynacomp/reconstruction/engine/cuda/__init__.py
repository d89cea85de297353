"""Run a `Program` on an NVIDIA GPU, with Triton kernels replayed from a CUDA graph."""

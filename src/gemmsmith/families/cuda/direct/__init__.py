"""Solutions with DirectRead: the kernel for a few tokens, kernels/cuda/direct.cu."""

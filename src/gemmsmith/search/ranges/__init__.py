"""The search over a range of N: which kernels to build, where to time them, and which interval each then serves."""

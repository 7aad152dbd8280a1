"""An expert layer in four launches, two of which are the family's grouped GEMM."""

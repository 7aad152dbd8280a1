"""Shape tables and GEMM logs."""

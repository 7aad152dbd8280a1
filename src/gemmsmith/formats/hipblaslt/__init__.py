"""hipblaslt-bench's commands and output, and QuickTune's table."""

"""The limits that every file of sizes shares."""

MAX_DIMENSION = 2**31 - 1
MAX_SHAPES = 100_000  # distinct ones in a file

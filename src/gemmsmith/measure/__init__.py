"""The worker process, checking against the reference, and timing."""

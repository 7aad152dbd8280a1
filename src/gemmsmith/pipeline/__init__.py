"""The workflow: planning, its steps, and the run."""

"""The libraries that ours race."""

"""What runs no workflow."""

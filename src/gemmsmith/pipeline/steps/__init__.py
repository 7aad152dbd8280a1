"""A function for each rule."""

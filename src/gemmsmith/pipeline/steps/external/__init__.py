"""What the steps do differently when the user's own program builds the kernels, and its client times them."""

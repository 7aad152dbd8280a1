"""Everything that needs PyTorch: tensors, custom ops, `record` and `patch`."""

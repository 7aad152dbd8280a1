"""Everything that needs PyTorch: tensors, custom ops, `record`, `patch` and `optimize`."""

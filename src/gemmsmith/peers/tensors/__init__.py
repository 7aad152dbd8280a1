"""Races through a library's own functions on torch tensors, alike on every device. These modules import PyTorch."""

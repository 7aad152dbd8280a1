"""Quantised layers, grouped GEMMs and layers of experts, whose weights are read as they lie and never packed ahead.

Their solutions and micro-kernels are those of packed panels, under a driver of their own.
"""

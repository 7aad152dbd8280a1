"""Tensile's configs, logic files and results."""

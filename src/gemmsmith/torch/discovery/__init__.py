"""Finds which of a model's layers can run as one kernel, by running the model's own code."""

"""Forking, proposals, winners, fits and kernel sets."""

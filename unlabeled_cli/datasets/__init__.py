"""Datasets of `sigexp altmin`."""

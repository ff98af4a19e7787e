"""Datasets of `sigexp rhash`."""

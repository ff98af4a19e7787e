"""`sigexp link`: regression on an analyst's own mismatched tables."""

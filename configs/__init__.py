"""Ready experiments, installed as the package `sigexp_configs`."""

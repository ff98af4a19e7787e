"""Timings beside peers. Each module runs as `python -m benchmarks.NAME`."""

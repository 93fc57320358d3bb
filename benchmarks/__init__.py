"""Benchmarks of beliefnet against peer libraries. Run ``python -m benchmarks --help``."""

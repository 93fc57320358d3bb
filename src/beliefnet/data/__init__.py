"""Tabular data: reading files into frames, encoding cells as state codes, writing results."""

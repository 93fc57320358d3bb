"""Inference by variable name: lowers a network and its evidence, and calls the engine."""

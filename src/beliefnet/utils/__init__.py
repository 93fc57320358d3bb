"""Utilities without knowledge of Bayesian networks, shared by every layer."""

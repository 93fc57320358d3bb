"""Exact queries built on an ``InferenceContext``: explanations and plans."""

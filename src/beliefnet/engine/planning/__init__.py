"""The search for a cheap contraction tree, and its translation to a program."""

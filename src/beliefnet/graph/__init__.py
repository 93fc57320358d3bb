"""Directed acyclic graphs and the conditional independences that they encode."""

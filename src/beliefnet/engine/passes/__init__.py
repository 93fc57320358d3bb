"""Transformations of factors and programs that preserve the result of a query."""

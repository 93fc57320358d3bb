"""Approximate inference. A method maps a ``Problem`` and a ``Budget`` to an ``Estimate``."""

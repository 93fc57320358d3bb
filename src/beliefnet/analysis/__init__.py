"""Explanation, sensitivity analysis, tuning, value of information and model validation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

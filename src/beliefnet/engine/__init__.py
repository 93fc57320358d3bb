"""Simplification, planning and execution of factor contractions, on indices and arrays only.

This is the only engine module that other packages import. Its names are listed in
``__init__.pyi``, and each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

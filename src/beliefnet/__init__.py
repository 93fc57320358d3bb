"""Bayesian networks with fast exact inference.

The public names are listed in ``__init__.pyi``; each is imported when it is first used.
"""

import lazy_loader

from beliefnet.utils import fork as _fork

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_fork.install_fork_hooks()

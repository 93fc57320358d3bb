"""Kernels: functions in the subset of Python that runs both interpreted and compiled."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from beliefnet.engine.backends.protocol import Backend
from beliefnet.engine.backends.selection import get_backend

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

pending_inline_functions: list[Callable[..., Any]] = []
"""The functions marked ``inline`` that the compiler has not yet registered."""


def inline(function: F) -> F:
    """Mark a function that kernels call. It must not allocate: it does no reference counting."""
    pending_inline_functions.append(function)
    return function


class Kernel(Generic[P, R]):
    """A function that runs on the current back end. Arguments are positional."""

    def __init__(self, function: Callable[P, R], allocates: bool = True) -> None:
        self._function, self._allocates = function, allocates
        self._implementations: dict[Backend, Callable[P, R]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        backend = get_backend()
        function = self._implementations.get(backend) or self.get_implementation(backend)
        return function(*args, **kwargs)

    def get_implementation(self, backend: Backend) -> Callable[P, R]:
        """Return the function that ``backend`` runs for this kernel."""
        return self._implementations.get(backend) or self._implementations.setdefault(
            backend, backend.compile_kernel(self._function, self._allocates)
        )


kernel = Kernel


def nonallocating_kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Mark a kernel that allocates nothing and returns no array, and so is cheaper to call."""
    return Kernel(function, allocates=False)

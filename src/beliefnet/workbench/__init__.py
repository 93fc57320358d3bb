"""The browser workbench: an HTTP service and its page."""

from pkgutil import resolve_name

# lazy_loader cannot export a name that another package defines.
_EXPORTS = {"create_app": "beliefnet.workbench.app", "draw": "beliefnet.visualization.drawing"}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{_EXPORTS[name]}:{name}")


def __dir__() -> list[str]:
    return list(_EXPORTS)

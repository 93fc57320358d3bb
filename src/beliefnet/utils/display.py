"""The Jupyter display hook of models and results."""

from importlib import import_module

_VIEW_MODULE = "beliefnet.visualization.notebook"


class NotebookDisplay:
    """Mixin that displays an object with the view registered for its type.

    The views import the types that they display, so the renderer is resolved by name when Jupyter
    calls the hook. Nothing else in the lower layers depends on ``visualization``.
    """

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        html: str | None = import_module(_VIEW_MODULE).render_html(self)
        return html

"""The pictures of `wlra solve`. Each is 7.2 inches wide, as a journal's page is, so its type prints at true size."""

from importlib import import_module
from pathlib import Path
from typing import Any

from wlra_cli.output import image_bytes

# The module that holds each kind's KIND_figure, which is imported only to draw it.
_MODULES = {
    "fit": "fit",
    "columns": "fit",
    "scree": "components",
    "loadings": "components",
    "scores": "components",
    "biplot": "components",
    "ranks": "ranks",
}
KINDS = tuple(kind for kind in _MODULES if kind != "ranks")


def draw(kind: str, path: Path, *subject: Any) -> bytes:
    """`subject` is a problem and its result; or, for "ranks", the trials and whether weights were given."""
    from matplotlib import rc_context

    from wlra_cli.pictures.style import STYLE

    with rc_context(STYLE):  # type: ignore[arg-type]
        return image_bytes(getattr(import_module(f"{__name__}.{_MODULES[kind]}"), f"{kind}_figure")(*subject), path)

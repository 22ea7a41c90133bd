"""Results that show themselves as a self-contained page, from a template on `base.jinja`."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from skewfit.atomic import whole_file
from skewfit.report.terminal import shortened


def templates(*folders: Path) -> jinja2.Environment:
    """Return the templates of this package and of any other folders. All values are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = shortened
    return environment


class Result(ABC):
    """What a command finds. It prints as the command does, and shows as a page in a notebook."""

    _template: str

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the object that the command prints with `--json`.

        Returns
        -------
        dict
            Plain values, with None for an unknown number.
        """

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the page that `--report` writes, which needs no other file and runs no script.

        Parameters
        ----------
        path : str or path, default=None
            A file to write it to as well.

        Returns
        -------
        str
            The page.
        """
        page = self._render(is_fragment=False)
        if path is not None:
            with whole_file(Path(path)) as file:
                file.write(page.encode(errors="replace"))
        return page

    @abstractmethod
    def __repr__(self) -> str: ...

    def _repr_html_(self) -> str:
        return self._render(is_fragment=True)

    def _render(self, is_fragment: bool) -> str:
        template = templates().get_template(self._template)
        return template.render(self._page_values, is_fragment=is_fragment)

    @property
    @abstractmethod
    def _page_values(self) -> dict[str, Any]: ...


def plain_values(value: Any) -> Any:
    """Return nested dicts and lists as JSON takes them, with None for NaN."""
    if isinstance(value, dict):
        return {key: plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_values, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and np.isnan(value) else value

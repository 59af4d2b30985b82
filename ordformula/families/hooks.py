"""The hook that plugins implement."""

import pluggy

from ordformula.families.base import LatentFamily

PROJECT = "ordformula"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's `ordformula_families` function."""


@hookspec
def ordformula_families() -> list[LatentFamily]:
    """Return the families that this plugin provides."""
    raise NotImplementedError

"""Families and operations are plug-ins: the packages inside ours, and the entry points of the group of that name."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from typing import Any

from gemmsmith.core.errors import InputError


@cache
def plugin_names(group: str) -> tuple[str, ...]:
    return tuple(_own(group) | _installed(group))


@cache
def plugin(group: str, name: str, kind: str) -> Any:
    """One of ours is found with no look at the installed packages, and in a checkout that is not installed."""
    if not (module := _own(group).get(name) or _installed(group).get(name)):
        raise InputError(f"unknown {kind} {name!r}", f"Use one of {', '.join(plugin_names(group))}, or install it.")
    return importlib.import_module(module)


@cache
def _own(group: str) -> dict[str, str]:
    found = pkgutil.iter_modules(importlib.import_module(group).__path__)
    return {one.name: f"{group}.{one.name}" for one in found if one.ispkg}


def _installed(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {one.name: one.module for one in entry_points(group=group)}

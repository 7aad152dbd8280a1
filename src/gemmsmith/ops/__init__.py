"""Operations: what is computed. Each is a package with the functions of `base.Operation`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gemmsmith.core.plugins import plugin, plugin_names

if TYPE_CHECKING:
    from gemmsmith.ops.base import Operation


def operation(name: str) -> Operation:
    return plugin(__name__, name, "operation")


def operation_names() -> tuple[str, ...]:
    return plugin_names(__name__)

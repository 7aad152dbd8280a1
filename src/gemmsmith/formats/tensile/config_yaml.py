"""A config's YAML as values that know where they stand, so that a complaint can name the line."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.formats import yaml_io
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.text import read_text

Route = tuple[str | int, ...]  # the keys and positions that lead to a value

MAX_CONFIG_CHARACTERS = 8 << 20
MAX_REMARKS = 1000
_LOCATED_CHARACTERS = 400_000  # finding a line in a longer text takes too long, so the route is named instead


@dataclass(frozen=True)
class Origin:
    """A file, or the name of an option. Lines are looked up only once one is needed, since that parse is slow."""

    file: Path | str

    def place(self, route: Route) -> int | str | None:
        node = self._tree
        if node is None:
            return "/".join(map(str, route)) if route and isinstance(self.file, Path) else None
        line = node.start_mark.line
        for step in route:
            if node.id == "sequence" and isinstance(step, int) and step < len(node.value):
                mark = node = node.value[step]
            elif node.id == "mapping" and (pairs := [pair for pair in node.value if pair[0].value == step]):
                mark, node = pairs[-1]
            else:
                break
            line = mark.start_mark.line
        return line + 1

    @cached_property
    def _tree(self) -> Any:
        from ruamel.yaml import YAML, YAMLError  # only a complaint needs it

        if not isinstance(self.file, Path) or len(text := read_text(self.file)) > _LOCATED_CHARACTERS:
            return None
        try:
            return YAML(typ="safe", pure=True).compose(text)
        except YAMLError:
            return None


class Node(NamedTuple):
    value: Any
    origin: Origin
    route: Route = ()

    @property
    def name(self) -> str:
        """The key that this value, or the list that holds it, stands under."""
        return next((step for step in reversed(self.route) if isinstance(step, str)), "the file")

    def error(self, cause: str, remedy: str = "") -> InputError:
        return self.locate(InputError(cause, remedy))

    def locate(self, error: InputError) -> InputError:
        """An error about this value, with its file and line."""
        return error.at(self.origin.file, self.origin.place(self.route))

    def wrong(self, expected: str) -> InputError:
        found = "nothing" if self.value is None else shown(self.value)
        return self.error(f"{self.name} holds {found}", f"Give {expected}.")

    def mapping(self, expected: str = "a mapping of names to values") -> dict[str, Node]:
        """The entries by key. Null is an empty mapping."""
        if not isinstance(self.value, dict | None):
            raise self.wrong(expected)
        return {str(key): self._child(str(key), value) for key, value in (self.value or {}).items()}

    def items(self, expected: str = "a list") -> list[Node]:
        """The items of a list. Null is an empty one."""
        if not isinstance(self.value, list | None):
            raise self.wrong(expected)
        return [self._child(position, value) for position, value in enumerate(self.value or ())]

    def entries(self) -> list[Node]:
        """The values of a list of `- Name: value`, in order. A plain mapping means the same."""
        mappings = [self] if isinstance(self.value, dict) else self.items("a list of `- Name: value`")
        return [node for item in mappings for node in item.mapping("a list of `- Name: value`").values()]

    def whole(self, least: int = 0, most: int = 2**63 - 1) -> int:
        quoted = isinstance(self.value, str) and re.fullmatch(r"-?[0-9]{1,18}", self.value)
        if not (quoted or isinstance(self.value, int)) or not least <= int(self.value) <= most:
            raise self.wrong(f"a whole number from {least}" + (f" to {most}" if most < 2**63 - 1 else " up"))
        return int(self.value)

    def plain(self) -> Any:
        """A copy of the value that JSON can hold."""
        if isinstance(self.value, dict):
            return {name: node.plain() for name, node in self.mapping().items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.items()]
        return self.value if isinstance(self.value, int | float | str | None) else str(self.value)

    def _child(self, step: str | int, value: Any) -> Node:
        return Node(value, self.origin, (*self.route, step))


@dataclass
class Findings:
    """What the user should know about a config, short of an error."""

    ignored: set[str] = field(default_factory=set)  # names that have no effect
    remarks: dict[str, Node] = field(default_factory=dict)  # each text once, with its first place

    def remark(self, node: Node, text: str) -> None:
        self.remarks.setdefault(text, node)

    def unknown(self, node: Node, what: str, known: Iterable[str]) -> None:
        """Refuses a name that looks like a slip for a known one. Any other may come from a newer Tensile."""
        if meant := nearest(node.name, known):
            raise node.error(f"unknown {what} {shown(node.name)}", f"Did you mean {meant}?")
        self.remark(node, f"the {what} {shown(node.name)} is unknown, and ignored")
        if len(self.remarks) > MAX_REMARKS:
            raise node.error(f"more than {MAX_REMARKS} names and values are unknown", "Is this a Tensile config?")

    def warnings(self) -> list[str]:
        return [str(node.error(text)) for text, node in self.remarks.items()]


def load(path: Path) -> Node:
    try:
        return Node(yaml_io.loads(read_text(path, MAX_CONFIG_CHARACTERS)), Origin(path))
    except InputError as error:
        raise error.at(path) from None


def shown(value: object) -> str:
    """A value in a message, cut short."""
    text = reprlib.repr(value) if isinstance(value, list | dict) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."

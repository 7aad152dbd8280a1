"""Changing a YAML text so that it holds other data, and keeps the comments and layout of all that is unchanged."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import ryml

from gemmsmith.core.errors import InputError
from gemmsmith.formats import yaml_io

_FLAT_FLOW = re.compile(rb"[^{}\[\]#]*\}")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class _TooInvolved(Exception):
    """The change cannot be made within this node's text."""


def edited(text: str, old: Any, new: Any) -> str | None:
    """`text`, which holds `old`, changed to hold `new`. None when that needs the whole text written anew."""
    if old is new:
        return text
    source = text.encode()
    try:
        edits = sorted(_Editor(source).edits(old, new), key=lambda edit: edit[:2])
        ends = [0, *(edit.end for edit in edits)]
        pieces = [source[end : edit.start].decode() + edit.text for end, edit in zip(ends, edits, strict=False)]
        result = "".join(pieces) + source[ends[-1] :].decode()
        return result if yaml_io.loads(result) == new else None
    except (_TooInvolved, InputError, UnicodeDecodeError, ryml.ExceptionBasic):
        return None


class _Editor:
    def __init__(self, source: bytes):
        self._source = source
        buffer = bytearray(source)
        self._tree, self._root = yaml_io.parse(buffer)
        self._origin = _address(buffer)

    def edits(self, old: Any, new: Any) -> list[Edit]:
        return self._within(self._root, old, new)

    def _within(self, node: int, old: Any, new: Any) -> list[Edit]:
        tree = self._tree
        if old == new:
            return []
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) == tree.num_children(node):
            items = zip(ryml.children(tree, node), old, new, strict=True)
            return [edit for parts in items for edit in self._within(*parts)]
        if not (isinstance(old, dict) and isinstance(new, dict) and tree.has_children(node)):
            raise _TooInvolved
        first = self._offset(tree.key(tree.first_child(node)))
        if tree.is_block(node):
            return list(self._block_mapping(node, " " * (first - self._source.rfind(b"\n", 0, first) - 1), old, new))
        if not (rest := _FLAT_FLOW.match(self._source, first)):
            raise _TooInvolved
        return [Edit(self._source.rfind(b"{", 0, first), rest.end(), yaml_io.flow(new))]

    def _block_mapping(self, node: int, indent: str, old: dict[Any, Any], new: dict[Any, Any]) -> Iterator[Edit]:
        """New keys go before the next key that is there already, so sorted keys stay sorted."""
        tree, nodes = self._tree, self._nodes(node, old)
        added: dict[Any, Any] = {}
        for key, value in new.items():
            if key not in old:
                added[key] = value
                continue
            if added:
                start = self._offset(tree.key(nodes[key]))
                yield Edit(start, start, _entries(added, indent) + "\n" + indent)
                added = {}
            if value != old[key]:
                yield from self._entry(nodes[key], key, old[key], value, indent)
        if added:
            end = self._span(tree.last_child(node), indent)[1]
            yield Edit(end, end, "\n" + indent + _entries(added, indent))
        for key in old.keys() - new.keys():
            start, end = self._span(nodes[key], indent)
            yield Edit(start - len(indent) - 1, end, "")

    def _nodes(self, mapping: int, old: dict[Any, Any]) -> dict[Any, int]:
        """The node of each key; of a repeated key, the last."""
        tree, children = self._tree, list(ryml.children(self._tree, mapping))
        if len(children) == len(old) and not tree.has_child(mapping, b"<<"):
            return dict(zip(old, children, strict=True))
        nodes = {str(tree.key(child) or b"", "utf-8"): child for child in children}
        if not nodes.keys() >= old.keys():
            raise _TooInvolved
        return nodes

    def _entry(self, node: int, key: Any, old: Any, new: Any, indent: str) -> list[Edit]:
        tree = self._tree
        if tree.is_val_plain(node) and (view := tree.val(node)) and not isinstance(new, dict | list):
            start = self._offset(view)
            return [Edit(start, start + len(view), yaml_io.flow(new))]
        try:
            return self._within(node, old, new)
        except _TooInvolved:
            return [Edit(*self._span(node, indent), _entries({key: new}, indent))]

    def _span(self, node: int, indent: str) -> tuple[int, int]:
        """From an entry's key to the end of the last line that belongs to it."""
        start = self._offset(self._tree.key(node))
        lines = re.compile(rb".*(?:\n(?: *(?:#.*)?\n)*+%b(?: +[^ #\n]|- ).*)*+" % indent.encode())
        match = lines.match(self._source, start)
        return start, match.end() if match else start

    def _offset(self, view: memoryview | None) -> int:
        offset = _address(view) - self._origin if view else -1
        if not 0 <= offset < len(self._source):
            raise _TooInvolved
        return offset


def _entries(mapping: dict[Any, Any], indent: str) -> str:
    return "\n".join(yaml_io.block_lines(mapping, indent))[len(indent) :]


def _address(data: bytearray | memoryview) -> int:
    return np.frombuffer(data, np.uint8).ctypes.data

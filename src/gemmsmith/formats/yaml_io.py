"""YAML 1.1 as Tensile reads and writes it, fast: rapidyaml finds the structure, and PyYAML types each distinct scalar.

A key may repeat, and the last one counts. An alias shares its anchor's object, so treat loaded data as read-only.
"""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from types import MethodType
from typing import Any

import ryml
import yaml

from gemmsmith.core.errors import InputError
from gemmsmith.formats.text import read_text

MAX_DEPTH = 64
MAX_VALUES = 16_000_000  # with every alias spelt out

_CONTAINER = ryml.MAP | ryml.SEQ
_SPECIAL_KEY = ryml.KEYQUO | ryml.KEYREF | ryml.KEYANCH | ryml.KEYTAG
_NO_PLAIN_VALUE = _CONTAINER | ryml.VALQUO | ryml.VALREF | ryml.VALANCH | ryml.VALTAG
_STANDARD_TAGS = frozenset(("str", "int", "float", "bool", "null", "map", "seq"))
_MERGE = object()
_EMPTY = memoryview(b"")
_STDERR_LOCK = threading.Lock()


def load(path: Path) -> Any:
    try:
        return loads(read_text(path))
    except InputError as error:
        raise error.at(path) from None


def load_own(path: Path) -> Any:
    """A file that `dump` wrote, for reading in a user's process: its stderr is left alone, where `load` mutes it."""
    try:
        tree, root = parse(bytearray(path.read_bytes()), muted=False)
        return _Builder(tree).build(root, tree.type(root), 0)
    except ryml.ExceptionBasic:
        raise ValueError(f"{path} is no YAML") from None
    except InputError as error:
        raise error.at(path) from None


def loads(text: str) -> Any:
    try:
        tree, root = parse(bytearray(text.encode()))
    except ryml.ExceptionBasic:
        tree, root = _parse_as_version_1_1(text)
    return _Builder(tree).build(root, tree.type(root), 0)


def parse(buffer: bytearray, muted: bool = True) -> tuple[ryml.Tree, int]:
    """The syntax tree, whose scalars point into the buffer, and the node of its one document."""
    marks = sum(map(buffer.count, (b"\n", b",", b"[", b"{", b"- ")))
    if marks > 2 * MAX_VALUES:
        raise _too_many()
    tree, buffer = ryml.Tree(), buffer or bytearray(b"\n")
    tree.reserve(min(marks, 1 << 20))  # growing would take longer than parsing
    with _without_stderr() if muted else nullcontext():
        ryml.parse_in_place(buffer, tree)
    tree.buffer = buffer
    root = tree.root_id()
    if not tree.is_stream(root):
        return tree, root
    documents = [node for node in ryml.children(tree, root) if tree.is_container(node) or tree.val(node)]
    if len(documents) > 1:
        raise InputError(f"the file holds {len(documents)} YAML documents", "Keep one in a file.")
    return tree, documents[0] if documents else tree.first_child(root)


def _parse_as_version_1_1(text: str) -> tuple[ryml.Tree, int]:
    """rapidyaml holds to YAML 1.2's spacing, and Tensile's files do not (`[1]# note`). libyaml respaces them."""

    def events() -> Iterator[yaml.Event]:
        depth = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise _too_deep()
            yield event

    try:
        return parse(bytearray(yaml.emit(events(), Dumper=yaml.CSafeDumper).encode()))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(
            f"not valid YAML: {error.problem}", "Correct this line or the one before.", place=line
        ) from None
    except (yaml.YAMLError, ryml.ExceptionBasic) as error:
        reason = error.msg if isinstance(error, ryml.ExceptionBasic) else str(error).partition("\n")[0]
        raise InputError(f"not valid YAML: {reason}") from None


def dump(data: Any) -> str:
    """Block style, with a list of scalars on one line. Keys keep their order, and aliases are spelt out."""
    return "\n".join(block_lines(data)) + "\n"


def block_lines(value: Any, indent: str = "") -> list[str]:
    if _fits_a_line(value):
        return [indent + flow(value)]
    lines = []
    if isinstance(value, dict):
        for key, item in value.items():
            if _fits_a_line(item):
                lines.append(f"{indent}{_scalar(key)}: {flow(item)}")
            else:
                lines.append(f"{indent}{_scalar(key)}:")
                lines += block_lines(item, indent + "  " if isinstance(item, dict) else indent)
        return lines
    for item in value:
        nested = block_lines(item, indent + "  ")
        nested[0] = f"{indent}- {nested[0][len(indent) + 2 :]}"
        lines += nested
    return lines


def flow(value: Any) -> str:
    """Any value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    return _scalar(value)


def _fits_a_line(value: Any) -> bool:
    if isinstance(value, dict):
        return not value
    return not isinstance(value, list | tuple) or not any(isinstance(item, dict | list | tuple) for item in value)


@lru_cache(1 << 14, typed=True)
def _scalar(value: Any) -> str:
    if type(value) is int or (type(value) is float and 1e-4 <= abs(value) < 1e16):
        return repr(value)
    if isinstance(value, str):
        style = None if value.isprintable() else '"'
        return yaml.safe_dump([str(value)], default_flow_style=True, default_style=style, width=math.inf)[1:-2]
    value = value.item() if hasattr(value, "item") else value  # numpy's numbers
    return yaml.safe_dump([value], default_flow_style=True)[1:-2]


class _Builder:
    """Turns a syntax tree into lists, dicts and scalars."""

    def __init__(self, tree: ryml.Tree):
        self._tree = tree
        # The calls that every node needs. Bound to SWIG's pointer, and not to its proxy, they take a third of the time.
        self._reads = [
            MethodType(getattr(ryml.Tree, name), tree.this) for name in ("type", "key", "val", "next_sibling")
        ]
        self._loader = yaml.SafeLoader("")
        self._plain: dict[bytes, Any] = {b"": None, b"<<": _MERGE, b"=": "="}
        self._anchors: dict[bytes, tuple[Any, int, int]] = {}  # the value, the count of values in it, its depth
        self._values = 0
        self._deepest = 0

    def build(self, node: int, kind: int, depth: int) -> Any:
        tree = self._tree
        if kind & ryml.VALREF:
            return self._alias(tree.val_ref(node), depth)
        before, deepest, self._deepest = self._values, self._deepest, depth
        tag = _tag(tree.val_tag(node)) if kind & ryml.VALTAG else None
        if kind & _CONTAINER:
            value = self._container(node, kind, depth + 1)
        else:
            value = self._scalar(tree.val(node) if kind & ryml.VAL else None, kind & ryml.VALQUO, tag)
        if kind & ryml.VALANCH:
            self._anchors[bytes(tree.val_anchor(node))] = value, self._values - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return "<<" if value is _MERGE else value

    def _container(self, node: int, kind: int, depth: int) -> Any:
        (kind_of, key_of, value_of, next_sibling), known, is_map = self._reads, self._plain.get, kind & ryml.MAP
        keys, values = [], []
        self._count(0, depth)
        child = self._tree.first_child(node)
        while child != ryml.NONE:
            kind = kind_of(child)
            if is_map:
                key = None if kind & _SPECIAL_KEY else known((key_of(child) or _EMPTY).tobytes())
                keys.append(self._key(child, kind, depth) if key is None else key)
            value = None if kind & _NO_PLAIN_VALUE else known((value_of(child) or _EMPTY).tobytes())
            values.append(self.build(child, kind, depth) if value is None or value is _MERGE else value)
            child = next_sibling(child)
        self._count(len(values), depth)
        return _mapping(keys, values) if is_map else values

    def _key(self, node: int, kind: int, depth: int) -> Any:
        tree = self._tree
        if kind & ryml.KEYREF and bytes(tree.key(node)) != b"<<":
            key = self._alias(tree.key_ref(node), depth)
            if isinstance(key, dict | list):
                raise InputError("a key is an alias of a list or mapping", "Use a name or a number.")
            return key
        tag = _tag(tree.key_tag(node)) if kind & ryml.KEYTAG else None
        key = self._scalar(tree.key(node), kind & ryml.KEYQUO, tag)
        if kind & ryml.KEYANCH:
            self._anchors[bytes(tree.key_anchor(node))] = key, 0, 0
        return key

    def _scalar(self, view: memoryview | None, quoted: int, tag: str | None) -> Any:
        raw = bytes(view or b"")
        if tag or quoted:
            return self._typed(raw, tag or "tag:yaml.org,2002:str")
        if raw not in self._plain:
            self._plain[raw] = self._typed(raw, None)
        return self._plain[raw]

    def _typed(self, raw: bytes, tag: str | None) -> Any:
        text = raw.decode(errors="replace")
        if tag is None and re.fullmatch(r"[1-9][0-9]{0,17}(\.[0-9]+)?", text):
            return float(text) if "." in text else int(text)
        if tag is None and len(text) > 400:  # no number is this long, and long ones take quadratic time
            return text
        try:
            tag = tag or self._loader.resolve(yaml.ScalarNode, text, (True, False))
            return self._loader.construct_document(yaml.ScalarNode(tag, text))
        except (yaml.YAMLError, ValueError, LookupError, ArithmeticError):
            raise InputError(f"{text[:40]!r} is no valid {str(tag).rpartition(':')[2]}", "Put it in quotes.") from None

    def _alias(self, name: memoryview, depth: int) -> Any:
        if bytes(name) not in self._anchors:
            raise InputError(f"the alias *{str(name, 'utf-8')[:40]} follows no finished anchor", "Define it first.")
        value, count, height = self._anchors[bytes(name)]
        self._count(count, depth + height)
        return value

    def _count(self, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep()
        if self._values > MAX_VALUES:
            raise _too_many()


def _mapping(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    mapping = dict(zip(keys, values, strict=True))
    if _MERGE not in mapping:
        return mapping
    merged: dict[Any, Any] = {}
    for key, value in zip(keys, values, strict=True):
        if key is _MERGE:
            for source in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise InputError("`<<` merges something that is no mapping", "Give it a mapping's alias.")
                merged |= source
    del mapping[_MERGE]
    return merged | mapping


def _tag(view: memoryview) -> str:
    tag = str(view, "utf-8")
    if not tag.startswith("!!") or tag[2:] not in _STANDARD_TAGS:
        raise InputError(f"the tag {tag[:60]} is not read", "Write plain lists, mappings and scalars.")
    return "tag:yaml.org,2002:" + tag[2:]


def _too_deep() -> InputError:
    return InputError(f"lists and mappings are nested more than {MAX_DEPTH} deep", "Check the brackets.")


def _too_many() -> InputError:
    return InputError(f"the file holds more than the limit of {MAX_VALUES:,} values, aliases included", "Split it.")


@contextmanager
def _without_stderr() -> Iterator[None]:
    """rapidyaml prints each syntax error, with a place in its own source, before it raises it."""
    with _STDERR_LOCK, Path(os.devnull).open("wb") as null:
        saved = os.dup(2)
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)

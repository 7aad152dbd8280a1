"""The two orders in which people write M, N and K, and how a row was understood."""

from __future__ import annotations

from gemmsmith.core.problem import Shape
from gemmsmith.formats.workloads.call_fields import fields_of
from gemmsmith.formats.workloads.columns import Columns

_PAIRS = (
    *(("m", "n"), ("transa", "transb"), ("lda", "ldb"), ("atype", "btype")),
    *(("computeinputtypea", "computeinputtypeb"), ("scale", "scaleb")),
)


def from_torch_order(fields: dict[str, str]) -> dict[str, str]:
    """A row-major M x K times K x N. With no transposes it is a linear layer's x @ w.T."""
    swaps = dict(_PAIRS) | {second: first for first, second in _PAIRS}
    swapped = {swaps.get(name, name): value for name, value in fields.items()}
    if "btype" in swapped and "dtype" not in swapped:
        swapped.setdefault("atype", swapped["btype"])
    return swapped if "transa" in swapped or "transb" in swapped else swapped | {"transa": "T"}


def in_words(shape: Shape, how: str, columns: Columns, asked: bool) -> str:
    """The row in PyTorch's terms too, in which a mix-up of tokens and features is plain to see."""
    fields, problem = fields_of(shape), shape.problem
    m, n, k = (fields[name] for name in "mnk")
    x = f"x[{k}, {n}].T" if problem.trans_b else f"x[{n}, {k}]"
    w = f"w[{m}, {k}].T" if problem.trans_a else f"w[{k}, {m}]"
    batch = f" batch={fields['batch']}" if fields["batch"] != "1" else ""
    way = {"command": "from its command", "aiter": "as aiter's, in torch order,"}.get(how, f"in {how} order")
    text = f"the first row is read {way} as m={m} n={n} k={k}{batch} {fields['trans_a']}{fields['trans_b']} "
    text += fields["dtype"] + (f", which is {x} @ {w}." if problem.op in ("gemm", "linear") else f", op {problem.op}.")
    if how == "blas" and not asked and not {"transa", "transb", "transposes", "lda", "op"} & set(columns.names):
        text += " If M counts tokens, give --order torch."
    ignored = ", ".join(repr(name[:40]) for name in columns.ignored[:20]) + " and more" * (len(columns.ignored) > 20)
    return f"{text} Ignored columns: {ignored}." if ignored else text

"""What is computed: the problem type, a size, and a case to tune."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.plugins import plugin


class Activation(IntEnum):
    """Activation functions. The value is what a kernel receives; p and q are the call's two arguments."""

    NONE = 0
    ABS = 1
    CLIPPEDRELU = 2  # min(x, q) if x > p, else 0
    GELU = 3  # the tanh approximation, as in hipBLASLt and cuBLASLt
    GELUSCALING = 4  # p * gelu(x)
    LEAKYRELU = 5  # x if x > 0, else p * x
    RELU = 6
    SIGMOID = 7
    TANH = 8  # q * tanh(p * x)
    SWISH = 9  # x * sigmoid(p * x). It and the next need a problem type with `more_activations`
    CLAMP = 10  # min(max(x, p), q)
    GELU_ERF = 11

    @classmethod
    def named(cls, text: str | None) -> Activation:
        try:
            return cls[(text or "none").strip().upper()]
        except KeyError:
            names = ", ".join(member.name.lower() for member in cls)
            raise InputError(f"unknown activation {text!r}", f"Use one of {names}.") from None

    @property
    def default_arguments(self) -> tuple[float, float]:
        own = {Activation.CLIPPEDRELU: (0.0, 6.0), Activation.LEAKYRELU: (0.01, 0.0), Activation.CLAMP: (-1.0, 1.0)}
        return own.get(self, (1.0, 1.0))


def later(default: Any) -> Any:
    """A field that format version 1 lacks. At its default it is not spelt out, so that stored keys and names hold."""
    return field(default=default, repr=False, metadata={"later": True})


_TYPES = ("a", "b", "mac_a", "mac_b", "dest", "compute", "bias_types")
_PLAIN = (*_TYPES, "trans_a", "trans_b", "batched", "use_beta", "op", "experts", "top_k", "weights", "group_size")


@dataclass(frozen=True)
class ProblemType:
    """Everything about a GEMM that a kernel is compiled for. Matrices are column-major; D is M x N.

        E = alpha * scale_a * scale_b * alpha_vector * (op(A) op(B)) + beta * scale_c * C + bias
        amax = max |activation(E)|
        D = scale_d * activation(E)

    `a` and `b` are the stored types. They are rounded to `mac_a` and `mac_b`, multiplied, and summed in at least
    `compute`. C has D's type. Conversion to an integer or 8-bit float rounds to nearest and saturates.
    Scales have the type `scalar`. Every optional operand may be absent in a call.

    The operation `linear` is T, N and not batched, and adds beta * C after the activation, as a residual. If it is
    `gated`, D and C have M / 2 rows, and the activation of E's first M / 2 rows is multiplied by the others.
    """

    a: DataType
    b: DataType
    mac_a: DataType
    mac_b: DataType
    dest: DataType
    compute: DataType
    trans_a: bool = False
    trans_b: bool = False
    conj_a: bool = False
    conj_b: bool = False
    batched: bool = True
    use_beta: bool = True
    bias: int = 0  # 0 none, 1 along M, 2 along N, 3 either, chosen per call
    bias_types: tuple[DataType, ...] = ()  # a call picks one of these
    activation: bool = False  # the function is chosen per call
    scale_ab: str = ""  # "", "Scalar", or "Vector": scale_a along M and scale_b along N
    scale_cd: bool = False
    alpha_vector: int = 0  # as `bias`
    aux: DataType | None = None  # the type of E, if E is written
    amax: bool = False
    op: str = later("gemm")
    gated: bool = later(False)
    more_activations: bool = later(False)
    experts: int = later(0)  # of the operations `grouped` and `moe`
    top_k: int = later(0)
    weights: str = later("")  # the format of a quantised weight, such as int4
    group_size: int = later(0)

    @classmethod
    def of(cls, dtype: DataType, dest: DataType | None = None, **features: Any) -> ProblemType:
        """A problem whose inputs share one type. 8-bit floats give bf16 and 8-bit integers i32 unless told."""
        stored = DataType.F32 if dtype is DataType.XF32 else dtype
        dest = dest or (DataType.BF16 if dtype.is_fp8 else DataType.I32 if dtype.is_integer else stored)
        return cls(stored, stored, dtype, dtype, dest, dtype.accumulator, **features)

    @property
    def features(self) -> frozenset[str]:
        """The operation, and the fields that ask for more than a plain product. A family must claim each by name."""
        asked = (one.name for one in fields(self) if one.name not in _PLAIN and getattr(self, one.name))
        return frozenset(filter(None, (self.op, self.weights, *asked)))

    @property
    def activations(self) -> tuple[Activation, ...]:
        """Those that a call may choose."""
        last = Activation.GELU_ERF if self.more_activations else Activation.TANH
        return tuple(one for one in Activation if one <= last * self.activation)

    @property
    def chained(self) -> bool:
        """Whether calls are timed back to back, each free to start early. A model's layers follow other work."""
        return self.op == "gemm"

    def rows(self, m: int) -> int:
        """Of D and C."""
        return m // 2 if self.gated else m

    @property
    def transposes(self) -> str:
        return "NT"[self.trans_a] + "NT"[self.trans_b]

    @property
    def kind(self) -> str:
        """For a table: the transposes of a plain GEMM or layer, or else the weights' format and the operation."""
        plain = self.op in ("gemm", "linear") and not self.weights
        return self.transposes if plain else f"{self.weights} {self.op}".strip()

    @property
    def scalar(self) -> DataType:
        """The type of alpha, beta and the scales: the compute type, but f32 in place of a 16-bit one."""
        return DataType.F32 if self.compute.bytes < 4 else self.compute

    def encoded(self, fnuz: bool) -> ProblemType:
        """This problem with every 8-bit float in an architecture's own encoding."""
        names = ("a", "b", "mac_a", "mac_b", "dest", "aux")
        changes: dict[str, Any] = {name: dtype.encoded(fnuz) for name in names if (dtype := getattr(self, name))}
        return replace(self, **changes)


class Size(NamedTuple):
    """A size in Tensile's order. A leading dimension of 0 means packed; `full` fills those in."""

    m: int
    n: int
    batch: int
    k: int
    ldd: int = 0
    ldc: int = 0
    lda: int = 0
    ldb: int = 0

    def full(self, problem: ProblemType) -> Size:
        """This size with each leading dimension raised to at least its matrix's rows."""
        return _operation(problem.op).full(problem, self)

    def strides(self, problem: ProblemType) -> tuple[int, int, int, int]:
        """Elements between batch entries of A, B, C and D, when they lie one after another."""
        m, n, _, k, ldd, ldc, lda, ldb = self.full(problem)
        return lda * (m if problem.trans_a else k), ldb * (k if problem.trans_b else n), ldc * n, ldd * n

    def flops(self, problem: ProblemType) -> int:
        return _operation(problem.op).flops(problem, self)

    def traffic(self, problem: ProblemType) -> int:
        """The fewest bytes that must move."""
        return _operation(problem.op).traffic(problem, self)

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}" + (f" (batch {self.batch})" if self.batch != 1 else "")


@cache
def _operation(name: str) -> Any:
    """A file may name one that is not installed. No family computes that, and its sizes are read as a GEMM's."""
    try:
        return plugin("gemmsmith.ops", name, "operation")
    except InputError:
        return _operation("gemm")


@dataclass(frozen=True)
class Case:
    """A size with the run-time choices that change its speed. With the problem type, it keys a measurement."""

    size: Size
    reads_c: bool = False  # beta is not 0
    activation: Activation = Activation.NONE
    bias_type: DataType | None = None  # None: no bias is passed
    along_n: bool = False  # bias and alpha vector run along N


@dataclass(frozen=True)
class Shape:
    """One line of a workload: a case of a problem type, and how often it is called."""

    problem: ProblemType
    case: Case
    count: int = 1
    name: str = ""
    first_n: int = later(0)  # above 0, any N from this one up to the case's will be asked for
    source: str = later("")  # what ran it, in lower case: "pytorch", "hipblaslt", "rocblas", ...; empty if not known

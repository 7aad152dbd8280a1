"""Checks and times each way to compute a projection against what the model does today, in the user's process."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import noise_of
from gemmsmith.devices.base import Stopwatch
from gemmsmith.formats.workloads.projections import Projection, Span
from gemmsmith.measure.copies import MAX_COPIES
from gemmsmith.measure.timing import Effort, Rotation, Timer, interleave
from gemmsmith.runtime.library import Library
from gemmsmith.torch.joining import tensors_of, whole
from gemmsmith.torch.runner import Runner, layer_by_layer
from gemmsmith.torch.sites import Site
from gemmsmith.torch.timing import QueueWatch, WallWatch
from gemmsmith.torch.verdicts import ADDING, JOINED, OURS, PYTORCH, SpanVerdict

Side = Callable[[list[Tensor]], Any]


class Rules(NamedTuple):
    effort: Effort
    margin: float  # a gain below this, or below its own standard error, is a tie, which PyTorch keeps
    cuts: int  # pieces for each doubling of the count: the vendor's time is a staircase of its own within our intervals
    allowance: float = 0  # seconds of the device's that our kernel may lose, for those of the CPU's that it saves


# A GPU's times leave out the launch, and a model in eager mode mostly waits for launches. On an H100, eager steps
# with one of the vendor's GEMMs among ours in each block ran at 0.97 of PyTorch's speed, and those with none at 1.10.
ON_GPU = Rules(Effort(3, 1e-4, math.inf, 0.01), 0.005, 4, 5e-6)
ON_HOST = Rules(Effort(5, 3e-3, math.inf, 0.08), 0.02, 1)
MOST_ALLOWED = 0.05  # of a kernel's time
UNTUNED_MARGIN = 0.03  # outside the tuned counts the kernel may change within a piece
LONG_CALL, LONG_EFFORT = 0.015, Effort(2, 0, math.inf, math.inf)  # seconds, beyond which few samples are enough
LONGEST_CALL = 0.1  # once a call takes longer, larger counts are not timed
CLEAR_GAIN = 1.2  # at the largest count that was timed, which then stands for the larger tuned ones
ALWAYS_TIMED = 128  # tokens
HEAD_BYTES = 256 << 20  # of the largest result that is made to time an output head


class Piece(NamedTuple):
    """Counts of tokens that share a verdict."""

    first: int
    last: int
    tuned: bool


def tuned_spans(library: Library, projection: Projection, exactly: bool = True) -> list[Span]:
    """In order. Unless `exactly`, any problem type counts that multiplies such a weight."""
    m, k, own = projection.m, projection.k, projection.call(1)[0]
    kin = [one for one in library.problems if (one.a, one.trans_a, one.gated) == (own.a, own.trans_a, own.gated)]
    problems = [one for one in kin if one == own or not exactly]
    spans = {(one.first, one.last) for problem in problems for one in library.intervals(problem, m, k)}
    sizes = {row.size[:4] for table in library.tables if table.problem in problems for row in table.rows}
    counts = {n for rows, n, batch, depth in sizes if (rows, batch, depth) == (m, 1, k)}
    return sorted(spans | {(n, n) for n in counts if not any(first <= n <= last for first, last in spans)})


def covers(tuned: Sequence[Span], span: Span) -> bool:
    wanted, last = span
    for low, high in tuned:
        if low <= wanted <= high:
            wanted = high + 1
    return wanted > last


def pieces_of(tokens: Sequence[Span], tuned: Sequence[Span], rules: Rules) -> Iterator[Piece]:
    """The spans, cut where our kernel changes and where the vendor's is likely to."""
    ends = {end for first, last in tuned for end in (first - 1, last)}
    for power in (1 << bit for bit in range(tokens[-1][1].bit_length() if tokens else 0)):
        ends.update(range(power, 2 * power, max(8, power // rules.cuts)))
    for first, last in tokens:
        own = [first - 1, *sorted(end for end in ends if first <= end < last), last]
        yield from (Piece(low + 1, high, covers(tuned, (low + 1, high))) for low, high in itertools.pairwise(own))


def rules_for(library: Library) -> Rules:
    return ON_HOST if library.arch == "host" else ON_GPU


@torch.no_grad()
def judge(
    sites: Sequence[Site], library: Library, rules: Rules, pieces: Sequence[Piece], model_bytes: int
) -> list[SpanVerdict]:
    """For sites of one projection, whose weights are joined. Raises InputError if a result is wrong."""
    contest, verdicts = _Contest(sites, library, rules, model_bytes), []
    row_bytes = sites[0].projection.m * sites[0].projection.dtype.bytes
    longest, clear = 0.0, cast(tuple[str, ...], ())
    for piece in pieces:
        tokens = (piece.first + piece.last + 1) // 2
        verdict = SpanVerdict(piece.first, piece.last, tokens, {}, clear if piece.tuned else ())
        too_large = all(site.head for site in sites) and tokens * row_bytes > HEAD_BYTES
        if piece.first == piece.last or piece.first <= ALWAYS_TIMED or not (longest > LONGEST_CALL or too_large):
            try:
                verdict = contest.decide(verdict, piece.tuned, LONG_EFFORT if longest > LONG_CALL else rules.effort)
            except torch.OutOfMemoryError:
                longest = math.inf
            else:
                longest = verdict.seconds[PYTORCH]
                clear = tuple(way for way in verdict.ways if longest > CLEAR_GAIN * verdict.seconds[way])
        verdicts.append(verdict)
    return verdicts


class _Contest:
    def __init__(self, sites: Sequence[Site], library: Library, rules: Rules, model_bytes: int):
        self.rules, self._site, self._projection = rules, sites[0], sites[0].projection
        self._copies = _copies(sites, min(3 * library.info.cache_bytes, model_bytes))
        self._rotation = Rotation(len(self._copies))
        self._random = torch.Generator(self._site.device).manual_seed(0)
        ways = (ADDING, OURS) if self._projection.residual else (OURS,)
        self._runner = Runner(library, self._projection, [SpanVerdict(1, 1 << 62, 0, {}, ways)])
        for tensors in self._copies:
            self._runner.pack(tensors)
        # In a model, PyTorch's threads are still spinning after its last operation when a GEMM starts.
        self._neighbour = None if self._site.device.type != "cpu" else torch.zeros(1 << 16, device="cpu")

    def decide(self, verdict: SpanVerdict, tuned: bool, effort: Effort) -> SpanVerdict:
        like = {"dtype": self._runner.dtype, "device": self._runner.device}
        sides = self._sides(torch.randn(verdict.tokens, self._projection.k, generator=self._random, **like))
        self._require_agreement(sides, verdict.tokens)
        timers = {
            way: Timer(partial(self._watch, side), self._rotation, effort.sample_seconds) for way, side in sides.items()
        }
        samples = interleave(timers, effort)
        margin = self.rules.margin if tuned else max(self.rules.margin, UNTUNED_MARGIN)
        ratios = {way: [a / b for a, b in zip(samples[PYTORCH], own, strict=False)] for way, own in samples.items()}
        gains = {way: statistics.median(own) for way, own in ratios.items()}
        seconds = {way: statistics.median(samples[PYTORCH]) / gain for way, gain in gains.items()}
        for way in {OURS, ADDING} & set(gains) if tuned else ():
            gains[way] /= 1 - min(MOST_ALLOWED, self.rules.allowance / seconds[way])
        won = [way for way in sides if gains[way] > 1 + max(margin, noise_of(ratios[way]))]
        won.sort(key=lambda way: seconds[way] + self.rules.allowance * (way == JOINED))
        return verdict._replace(seconds=seconds, ways=tuple(won))

    def _sides(self, x: Tensor) -> dict[str, Side]:
        runner, own = self._runner, self._site.function
        pytorch = partial(layer_by_layer, x, layers=runner.layers, transposed=runner.transposed, function=own)
        if not runner.step(x, self._copies[0]).ours:
            runner.prepared(x, self._copies[0])  # says what is lacking
            raise InputError("the library has no kernel that adds a residual")
        if not self._projection.residual:
            joined = {JOINED: partial(runner.joined, x)} if runner.layers > 1 else {}
            return {PYTORCH: pytorch, OURS: partial(runner, x), **joined}
        residual = pytorch(self._copies[0])[0].flip(-1).contiguous()  # of the product's own size, so it hides no error
        return {
            PYTORCH: lambda tensors: [residual + pytorch(tensors)[0]],
            OURS: lambda tensors: residual + runner(x, tensors),
            ADDING: lambda tensors: runner.add(runner.step(x, tensors), x, tensors, residual),
        }

    def _require_agreement(self, sides: dict[str, Side], tokens: int) -> None:
        expected = torch.cat(sides[PYTORCH](self._copies[0]), -1)
        wide = torch.promote_types(expected.dtype, torch.float32)
        allowed = max(2 * torch.finfo(expected.dtype).eps, torch.finfo(wide).eps * 8 * math.sqrt(self._projection.k))
        if expected.dtype is torch.float32 and rounds_f32(self._site.device):
            allowed = 2 * torch.finfo(torch.bfloat16).eps
        size = float(torch.linalg.vector_norm(expected, dtype=wide))
        for way in (way for way in sides if way != PYTORCH):
            error = float(torch.linalg.vector_norm(sides[way](self._copies[0]).sub_(expected), dtype=wide))
            if not error <= allowed * size:
                share = f"{error / (size or math.nan):.2g}, where {allowed:.2g} is allowed"
                raise InputError(f"at {tokens} tokens its result differs from PyTorch's by {share}")

    def _watch(self, side: Side, copies: Sequence[int]) -> Stopwatch:
        calls = [partial(side, self._copies[copy]) for copy in copies]
        if self._neighbour is None:
            return QueueWatch(calls, self._site.device)
        return WallWatch(calls, before=self._neighbour.zero_)


def rounds_f32(device: torch.device) -> bool:
    """Whether PyTorch has been allowed to multiply f32 in fewer bits, which makes it faster and less exact."""
    backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    precision = getattr(getattr(backend, "matmul", None), "fp32_precision", None)
    return (precision or torch.get_float32_matmul_precision()) not in ("none", "ieee", "highest")


def _copies(sites: Sequence[Site], wanted_bytes: int) -> list[list[Tensor]]:
    """The model's own weights, and copies of them where those are too few to push one another out of the cache."""
    own = [[each.detach() for each in tensors_of(site.layers)] for site in sites[:MAX_COPIES]]
    count = max(1, min(MAX_COPIES, round(wanted_bytes / sum(each.nbytes for each in own[0]))))
    projection, layers = sites[0].projection, len(sites[0].layers)

    def copy() -> list[Tensor]:
        if layers == 1:
            return [each.clone() for each in own[0]]
        return [
            part for first in own[0][::layers] for part in whole(first, projection.m).clone().split(projection.widths)
        ]

    return [*own[:count], *(copy() for _ in range(count - len(own)))]

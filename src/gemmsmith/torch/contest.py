"""Checks and times each way to compute a projection against what the model does today, in the user's process."""

from __future__ import annotations

import itertools
import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import noise_of
from gemmsmith.devices.base import Stopwatch
from gemmsmith.formats.workloads.projections import Span
from gemmsmith.measure.copies import MAX_COPIES
from gemmsmith.measure.timing import Effort, Rotation, Timer, interleave
from gemmsmith.peers.tensors.watches import QueueWatch, WallWatch
from gemmsmith.runtime.library import Library
from gemmsmith.torch import fp8
from gemmsmith.torch.joining import by_name, tensors_of
from gemmsmith.torch.runner import Runner, activated, layer_by_layer
from gemmsmith.torch.sites import Site
from gemmsmith.torch.tensors import torch_type
from gemmsmith.torch.verdicts import ADDING, ANY_COUNT, JOINED, OURS, PYTORCH, SpanVerdict

Side = Callable[[int], Any]  # of the turn, which says whose weights are read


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
UNOPPOSED_TOKENS = (1, 100)  # at which a layer is checked that has no rival
HEAD_BYTES = 256 << 20  # of the largest result that is made to time an output head


class Piece(NamedTuple):
    """Counts of tokens that share a verdict."""

    first: int
    last: int
    tuned: bool


def tuned_spans(library: Library, projection: Any, exactly: bool = True) -> list[Span]:
    """In order. Unless `exactly`, any problem type counts that multiplies such a weight."""
    m, k, own = projection.m, projection.k, projection.call(1)[0]
    weight = attrgetter("a", "trans_a", "gated", "weights", "experts", "top_k")
    kin = [one for one in library.problems if (weight(one), one.op == "grouped") == (weight(own), own.op == "grouped")]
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


class Contest(ABC):
    """`unopposed`: the layer's own code does not run here, so PyTorch's side is a reference that is never timed."""

    row_bytes = 0  # of the result, where that may be too large to make

    def __init__(self, rules: Rules, site: Any, turns: int, unopposed: bool):
        self.rules, self.unopposed, self._device = rules, unopposed, site.device
        self._k, self._dtype = site.projection.k, torch_type(site.projection.dtype)
        self._quantised = bool(site.projection.weights)
        self._rotation, self._random = Rotation(turns), torch.Generator(site.device).manual_seed(0)
        # In a model, PyTorch's threads are still spinning after its last operation when a GEMM starts.
        self._neighbour = None if site.device.type != "cpu" else torch.zeros(1 << 16, device="cpu")

    @abstractmethod
    def sides(self, x: Tensor) -> dict[str, Side]:
        """By way. PyTorch's gives a list of the layers' results."""

    def waits(self, theirs: Side) -> bool:
        """Whether PyTorch's side waits for the GPU, which leaves only the wall clock."""
        return False

    @torch.no_grad()
    def judge(self, pieces: Sequence[Piece]) -> list[SpanVerdict]:
        """Raises InputError if a result is wrong."""
        if self.unopposed:
            sides = [self._checked(tokens) for tokens in UNOPPOSED_TOKENS][-1]
            return [SpanVerdict(1, ANY_COUNT, 0, {}, tuple(way for way in (ADDING, OURS) if way in sides))]
        verdicts, longest, clear = [], 0.0, cast(tuple[str, ...], ())
        for piece in pieces:
            tokens = (piece.first + piece.last + 1) // 2
            verdict = SpanVerdict(piece.first, piece.last, tokens, {}, clear if piece.tuned else ())
            too_large = tokens * self.row_bytes > HEAD_BYTES
            if piece.first == piece.last or piece.first <= ALWAYS_TIMED or not (longest > LONGEST_CALL or too_large):
                try:
                    verdict = self._decide(
                        verdict, piece.tuned, LONG_EFFORT if longest > LONG_CALL else self.rules.effort
                    )
                except torch.OutOfMemoryError:
                    longest = math.inf
                else:
                    longest = verdict.seconds[PYTORCH]
                    clear = tuple(way for way in verdict.ways if longest > CLEAR_GAIN * verdict.seconds[way])
            verdicts.append(verdict)
        return verdicts

    def _decide(self, verdict: SpanVerdict, tuned: bool, effort: Effort) -> SpanVerdict:
        sides = self._checked(verdict.tokens)
        watch = partial(self._watch, self._neighbour is None and not self.waits(sides[PYTORCH]))
        timers = {
            way: Timer(partial(watch, side), self._rotation, effort.sample_seconds) for way, side in sides.items()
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

    def _checked(self, tokens: int) -> dict[str, Side]:
        sides = self.sides(torch.randn(tokens, self._k, generator=self._random, dtype=self._dtype, device=self._device))
        expected = torch.cat(sides[PYTORCH](0), -1)
        wide = torch.promote_types(expected.dtype, torch.float32)
        allowed = max(2 * torch.finfo(expected.dtype).eps, torch.finfo(wide).eps * 8 * math.sqrt(self._k))
        if expected.dtype is torch.float32 and rounds_f32(self._device):
            allowed = 2 * torch.finfo(torch.bfloat16).eps
        allowed, size = (
            fp8.ALLOWED if self._quantised else allowed,
            float(torch.linalg.vector_norm(expected, dtype=wide)),
        )
        for way in (way for way in sides if way != PYTORCH):
            error = float(torch.linalg.vector_norm(sides[way](0).sub_(expected), dtype=wide))
            if not error <= allowed * size:
                share = f"{error / (size or math.nan):.2g}, where {allowed:.2g} is allowed"
                raise InputError(f"at {tokens} tokens its result differs from PyTorch's by {share}")
        return sides

    def _watch(self, queued: bool, side: Side, turns: Sequence[int]) -> Stopwatch:
        calls = [partial(side, turn) for turn in turns]
        if queued:
            return QueueWatch(calls, self._device)
        return WallWatch(calls, before=None if self._neighbour is None else self._neighbour.zero_)


class LinearContest(Contest):
    """For sites of one projection, whose weights are joined."""

    def __init__(self, sites: Sequence[Site], library: Library, rules: Rules, unopposed: bool, model_bytes: int):
        self._site, self._projection = sites[0], sites[0].projection
        self._copies = _copies(sites, min(3 * library.info.cache_bytes, model_bytes))
        super().__init__(rules, sites[0], len(self._copies), unopposed)
        self.row_bytes = self._projection.m * self._projection.dtype.bytes * all(site.head for site in sites)
        ways = (ADDING, OURS) if self._projection.residual else (OURS,)
        self._runner = Runner(library, self._projection, [SpanVerdict(1, ANY_COUNT, 0, {}, ways)])
        for tensors in self._copies:
            self._runner.pack(tensors)
        own_code = self._projection.weights and not unopposed
        self._doubles = [fp8.with_tensors(self._site.layers, tensors) for tensors in self._copies if own_code]

    def sides(self, x: Tensor) -> dict[str, Side]:
        runner, copies, function = self._runner, self._copies, self._site.function

        def pytorch(turn: int) -> list[Tensor]:
            if self._doubles:
                return activated([layer.forward(x) for layer in self._doubles[turn]], function)
            return layer_by_layer(x, copies[turn], runner.layers, runner.transposed, function)

        if not runner.step(x, copies[0]).ours:
            runner.prepared(x, copies[0])  # says what is lacking
            raise InputError("the library has no kernel that adds a residual")
        if not self._projection.residual:
            sides: dict[str, Side] = {PYTORCH: pytorch, OURS: lambda turn: runner(x, copies[turn])}
            joins = runner.layers > 1 and not runner.quantised
            return sides | ({JOINED: lambda turn: runner.joined(x, copies[turn])} if joins else {})
        residual = pytorch(0)[0].flip(-1).contiguous()  # of the product's own size, so it hides no error
        return {
            PYTORCH: lambda turn: [residual + pytorch(turn)[0]],
            OURS: lambda turn: residual + runner(x, copies[turn]),
            ADDING: lambda turn: runner.add(runner.step(x, copies[turn]), x, copies[turn], residual),
        }


def rounds_f32(device: torch.device) -> bool:
    """Whether PyTorch has been allowed to multiply f32 in fewer bits, which makes it faster and less exact."""
    backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    precision = getattr(getattr(backend, "matmul", None), "fp32_precision", None)
    return (precision or torch.get_float32_matmul_precision()) not in ("none", "ieee", "highest")


def _copies(sites: Sequence[Site], wanted_bytes: int) -> list[list[Tensor]]:
    """The model's own weights, and copies of them where those are too few to push one another out of the cache."""
    own = [[each.detach() for each in tensors_of(site.layers)] for site in sites[:MAX_COPIES]]
    count = max(1, min(MAX_COPIES, round(wanted_bytes / sum(each.nbytes for each in own[0]))))

    def copy() -> list[Tensor]:
        groups = by_name(own[0], len(sites[0].layers))
        return [part for parts in groups for part in torch.cat(parts).split([len(part) for part in parts])]

    return [*own[:count], *(copy() for _ in range(count - len(own)))]

"""How tokens are spread over experts in checks, in tuning and in races."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

EVEN, TUNED, SKEWED = 0.0, 0.5, 1.0  # the share of the tokens that follow Zipf's law
TURN = 11  # experts by which one timed call's routing is shifted from the last one's, so that its weights are cold
EDGE_WEIGHTS = 1 << 19  # a check of a whole output has fewer experts than would hold more weights than this


def choices(random: np.random.Generator, tokens: int, experts: int, top_k: int, skew: float = TUNED) -> np.ndarray:
    """Each token's distinct experts, [tokens, top_k]. With a skew, a few experts get many tokens and most get few."""
    ranks = np.log(random.permutation(experts) + 1.0)
    scores = random.gumbel(size=(tokens, experts)) - (random.random((tokens, 1)) < skew) * ranks
    return random.permuted(np.argpartition(-scores, top_k - 1, axis=1)[:, :top_k], axis=1)


def group_ends(random: np.random.Generator, rows: int, groups: int, skew: float = TUNED) -> np.ndarray:
    """The row after each group's last."""
    return np.cumsum(random.multinomial(rows, random.permutation(_popularity(groups, skew))), dtype=np.int32)


def shifted_ends(ends: np.ndarray, by: int) -> np.ndarray:
    """Those of the same sizes, each so many groups further on."""
    return np.cumsum(np.roll(np.diff(ends, prepend=0), by), dtype=np.int32)


def used_experts(tokens: int | np.ndarray, experts: int, top_k: int = 1) -> np.ndarray:
    """About how many get a token, under the routing that is tuned on."""
    passed_over = 1 - np.minimum(top_k * _popularity(experts, TUNED), 1)
    return np.maximum(np.sum(1 - passed_over ** np.asarray(tokens)[..., None], -1), top_k)


def checked_experts(experts: int, weights_each: int) -> int:
    return min(experts, max(EDGE_WEIGHTS // max(weights_each, 1), 3))


@lru_cache
def _popularity(experts: int, skew: float) -> np.ndarray:
    zipf = 1 / np.arange(1, experts + 1)
    return skew * zipf / zipf.sum() + (1 - skew) / experts

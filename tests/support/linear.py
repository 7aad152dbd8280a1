"""Problem types of linear layers and layers of experts."""

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType


def linear(dtype, dest=None, **features):
    """With a bias and every activation, unless `features` say otherwise."""
    own = {"op": "linear", "trans_a": True, "batched": False, "activation": True, "more_activations": True}
    return ProblemType.of(dtype, dest, **own | {"bias": 1, "bias_types": (dest or dtype,)} | features)


def grouped(dtype=DataType.BF16, dest=None, **features):
    return ProblemType.of(dtype, dest, **{"op": "grouped", "trans_a": True, "batched": False, "experts": 5} | features)


def moe(dtype=DataType.BF16, **features):
    gates = {"gated": True, "activation": True, "more_activations": True}
    return grouped(dtype, **{"op": "moe", "experts": 6, "top_k": 2} | gates | features)

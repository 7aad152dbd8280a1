"""Problem types of linear layers."""

from gemmsmith.core.problem import ProblemType


def linear(dtype, dest=None, **features):
    """With a bias and every activation, unless `features` say otherwise."""
    own = {"op": "linear", "trans_a": True, "batched": False, "activation": True, "more_activations": True}
    return ProblemType.of(dtype, dest, **own | {"bias": 1, "bias_types": (dest or dtype,)} | features)

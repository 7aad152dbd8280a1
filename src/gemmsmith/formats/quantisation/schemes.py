"""How each quantiser describes a layer's weight, as one of our formats. What has none is refused by name."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.weights import FORMATS
from gemmsmith.formats.tensile.values import Keys, switch, whole, wrong_value

COMPUTED = (
    "Those computed are 4-bit integers in groups, symmetric 8-bit integers with a scale for each row, "
    "fp8 in blocks of 128 x 128, and MXFP4."
)
BLOCKS = ([128, 128], (128, 128), "128x128")
_COMPRESSED = ("pack-quantized", "int-quantized", "float-quantized", "naive-quantized", "mxfp4-pack-quantized")


class Scheme(NamedTuple):
    weights: str = ""  # empty for a plain weight
    group: int = 0  # of int4, as the checkpoint has it; 0 is the whole row
    symmetric: bool = True
    reordered: bool = False  # a group's inputs are not neighbours
    lowered_zeros: bool = False  # each zero point is stored less one
    remark: str = ""  # how our arithmetic differs from the checkpoint's own

    def group_size(self, k: int) -> int:
        """The kernels', for a weight of k inputs. A larger group is several of theirs that share a scale."""
        if self.weights != "int4":
            return 0
        sizes = FORMATS["int4"].groups
        if not (size := max((one for one in sizes if (self.group or k) % one == 0), default=0)):
            cause = f"int4 groups of {self.group or k} are not supported"
            raise UnsupportedError(cause, f"A group must be a multiple of {min(sizes)}.")
        return size


PLAIN = Scheme()


def mapping(keys: Keys, name: str) -> Keys:
    """Empty where the key is absent or null."""
    if not isinstance(value := keys.get(name) or {}, dict):
        raise wrong_value(name, value, "a mapping")
    return value


def fp8(keys: Keys) -> Scheme:
    if not (block := keys.get("weight_block_size")):
        refuse("fp8 weights with no weight_block_size")
    if block not in BLOCKS:
        refuse(f"fp8 blocks of {_short(block)}")
    if (kind := _word(keys, "fmt", "e4m3")) != "e4m3":
        refuse(f"fp8 weights of the type {kind}")
    static = _word(keys, "activation_scheme", "dynamic") != "dynamic"
    return Scheme("fp8_block", remark="x is quantised in each call, not with the stored scales" * static)


def gptq(keys: Keys) -> Scheme:
    layout = _word(keys, "checkpoint_format", _word(keys, "format", "gptq"))
    layout = "marlin" if keys.get("is_marlin_format") else layout
    if layout not in ("gptq", "gptq_v2"):
        refuse(f"GPTQ weights in the format {layout}")
    if keys.get("adapter"):
        refuse("GPTQ weights with an adapter")
    group = _group(keys, 128)
    scheme = _integers("GPTQ", whole(keys, "bits"), group, switch({"sym": True, **keys}, "sym"))
    reordered = bool(group) and switch(keys, "desc_act") and not switch(keys, "static_groups")
    return scheme._replace(reordered=reordered, lowered_zeros=layout == "gptq")


def awq(keys: Keys) -> Scheme:
    layout = "llm-awq" if keys.get("backend") == "llm-awq" else _word(keys, "version", _word(keys, "format", "gemm"))
    if layout != "gemm":
        refuse(f"AWQ weights in the format {layout}")
    if (bits := whole(keys, "bits", 4)) != 4:
        refuse(f"{bits}-bit AWQ weights")
    return Scheme("int4", _group(keys, 128), symmetric=False)


def compressed(group: Keys, layout: str) -> Scheme:
    """From one of compressed-tensors' `config_groups`. `layout` is the format of the whole checkpoint."""
    if group.get("weights") is None:
        return PLAIN
    keys = mapping(group, "weights")
    bits, kind, size = whole(keys, "num_bits", 8), _word(keys, "type", "int"), _group(keys, -1)
    strategy = _word(keys, "strategy", "group" if size else "channel" if keys.get("group_size") else "tensor")
    symmetric = switch({"symmetric": True, **keys}, "symmetric")
    if kind == "int" and strategy in ("group", "channel", "tensor"):
        scheme = _integers("compressed-tensors", bits, size, symmetric)
    elif (kind, bits, strategy, symmetric) == ("float", 8, "block", True):
        scheme = fp8({"weight_block_size": keys.get("block_structure")})
    elif (kind, bits, strategy, size, symmetric) == ("float", 4, "group", 32, True):
        scheme = Scheme("mxfp4")
    elif (kind, bits, size) == ("float", 4, 16):
        refuse("NVFP4 weights")
    else:
        refuse(f"{'asymmetric ' * (not symmetric)}{bits}-bit {kind} weights with the strategy {strategy}")
    if (layout := _word(group, "format", layout)) not in _COMPRESSED:
        refuse(f"compressed-tensors weights in the format {layout}")
    if bool(group.get("input_activations")) != (rounds := scheme.weights == "fp8_block"):
        scheme = scheme._replace(remark="x is rounded to fp8 too" if rounds else "x is not quantised")
    return scheme._replace(reordered=bool(size) and _word(keys, "actorder", "") in ("group", "dynamic", "true"))


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"{what} are not supported", COMPUTED)


def _integers(maker: str, bits: int, group: int, symmetric: bool) -> Scheme:
    if bits == 4:
        return Scheme("int4", group, symmetric)
    if bits != 8:
        refuse(f"{bits}-bit {maker} weights")
    if group or not symmetric:
        refuse(f"8-bit {maker} weights {f'in groups of {group}' if group else 'with zero points'}")
    return Scheme("int8")


def _group(keys: Keys, default: int) -> int:
    size = default if keys.get("group_size") is None else whole(keys, "group_size")
    if size < 1 and size != -1:
        raise wrong_value("group_size", size, "a number above 0, or -1 for whole rows")
    return max(size, 0)


def _word(keys: Keys, name: str, default: str) -> str:
    return _short(keys.get(name) or default).lower()


def _short(value: Any) -> str:
    return str(value)[:40]

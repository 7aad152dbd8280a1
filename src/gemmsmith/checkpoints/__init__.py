"""Turns the tensors of a quantised checkpoint into `lib.pack`'s arguments. They may be numpy's or PyTorch's.

    packed = lib.pack(**from_gptq(tensors, "model.layers.0.mlp.down_proj", config))

`tensors` maps names to tensors, as a state dict does, and `config` is the model's `quantization_config`.
"""

from gemmsmith.checkpoints.joining import joined, stacked
from gemmsmith.checkpoints.readers import from_awq, from_compressed_tensors, from_fp8, from_gptq, input_order

__all__ = ["from_awq", "from_compressed_tensors", "from_fp8", "from_gptq", "input_order", "joined", "stacked"]

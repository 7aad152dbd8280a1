"""The time of a Triton kernel."""

from functools import partial

from gemmsmith.families.gpu_cost import GpuModel, stored_rates

Model = GpuModel
rates = partial(stored_rates, __file__)

"""The time of one of Tensile's kernels, for ranking alone. It sees tiles and splits, and none of the scheduling."""

from functools import partial

from gemmsmith.families.gpu_cost import GpuModel, stored_rates

Model = GpuModel
rates = partial(stored_rates, __file__)

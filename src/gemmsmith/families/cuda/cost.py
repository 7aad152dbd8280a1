"""The time of a CUDA kernel."""

from functools import partial

from gemmsmith.families.cuda.launch import LAST_WAVE_PIECES
from gemmsmith.families.gpu_cost import GpuModel, stored_rates


class Model(GpuModel):
    by_hand = True
    last_wave_pieces = LAST_WAVE_PIECES


rates = partial(stored_rates, __file__)

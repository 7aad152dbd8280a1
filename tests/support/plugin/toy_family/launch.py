import struct

from gemmsmith.devices.base import Launch

ABIS = (1,)


def refusal(problem, solution, call):
    return "it takes no batch" if call.size.batch > 1 else None


def workspace(problem, solution, call, compute_units):
    return 0


def launches(kernel, call, device):
    addresses = map(call.address, ("table", "picks", "x", "y"))
    return (Launch(kernel.code(), struct.pack("3l4P", call.size.m, call.size.n, call.size.k, *addresses)),)

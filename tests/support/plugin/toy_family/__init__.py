"""A family from outside the package: three loops in C."""

RANK = 9
FEATURES = frozenset({"toy"})
TEMPLATES = ""


def builds_for(arch):
    return arch.backend == "host"

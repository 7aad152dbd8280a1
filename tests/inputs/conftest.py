import pytest

from gemmsmith.core.datatype import DataType
from gemmsmith.formats.workloads.call_fields import fields_of
from gemmsmith.formats.workloads.workload import Reading, read_workload


@pytest.fixture
def read(tmp_path):
    def run(text, name="s.csv", order=None):
        (tmp_path / name).write_text(text)
        return read_workload(tmp_path / name, DataType.BF16, Reading(order=order))

    return run


@pytest.fixture
def spelt(read):
    """Each problem in a line: `m n k batch transposes type dest count`, then its other fields."""

    def spell(shape):
        fields = fields_of(shape)
        fields["trans"] = fields.pop("trans_a") + fields.pop("trans_b")
        words = [fields.pop(name) for name in ("m", "n", "k", "batch", "trans", "dtype", "dest")] + [f"x{shape.count}"]
        packed = shape.case.size._replace(lda=0, ldb=0, ldc=0, ldd=0).full(shape.problem)
        plain = {name: str(getattr(packed, name)) for name in ("lda", "ldb", "ldc", "ldd")} | {"source": shape.source}
        return " ".join(words + [f"{name}={value}" for name, value in fields.items() if plain.get(name) != value])

    return lambda *arguments, **options: [spell(shape) for shape in read(*arguments, **options)]

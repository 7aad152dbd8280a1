import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take minutes")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all of PyTorch and Transformers


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.parent.name not in ("models", "pipeline", "tensile"))  # the long ones first
    if not config.getoption("--slow"):
        for item in items:
            if "slow" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="takes minutes; run with --slow"))


def _shared(name):
    path = Path(os.environ.get("GEMMSMITH_SHARED", Path(__file__).resolve().parents[2] / "shared")) / name
    if not path.exists():
        pytest.skip(f"the reference data is absent: {path}")
    return path


@pytest.fixture(scope="session")
def shared():
    return _shared("")


@pytest.fixture(scope="session")
def corpus():
    return _shared("corpus")


@pytest.fixture(scope="session")
def measured():
    return _shared("measured")


@pytest.fixture(scope="session")
def kernel_cache(request):
    """Compiled kernels, which are keyed by content: tests share them, and so do their runs."""
    return request.config.cache.mkdir("kernels")

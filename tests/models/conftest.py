import pytest


@pytest.fixture
def optimized(tmp_path, kernel_cache, monkeypatch):
    from support.models import optimize

    return lambda model, *args, **options: optimize(model, tmp_path, kernel_cache, monkeypatch, *args, **options)

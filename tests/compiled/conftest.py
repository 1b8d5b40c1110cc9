import pytest

import opdock


@pytest.fixture
def compiled(tmp_path):
    """From a model's bytes to the path of its compiled file."""
    pytest.importorskip("opdock_cpu")

    def compile_to_path(content, **options):
        opdock.compile(content, tmp_path / "model.opdock", **options)
        return tmp_path / "model.opdock"

    return compile_to_path

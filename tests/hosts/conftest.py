import pytest

from commands import EXAMPLE, copy_fixtures


@pytest.fixture
def example(tmp_path):
    return copy_fixtures(EXAMPLE, tmp_path / "example")

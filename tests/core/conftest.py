import pytest


@pytest.fixture
def host(tmp_path):
    """A folder of the machine, outside the home."""
    folder = tmp_path.resolve() / "host"
    folder.mkdir()
    return folder

import pytest
from studies import make_study


@pytest.fixture(autouse=True)
def _own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "app data")


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "scans")

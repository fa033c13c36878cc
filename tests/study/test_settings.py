import pytest

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.study.settings import read_settings, write_settings

CLEAN = "[scan]\nspacing = [0.1, 0.2]\n\n[segment]\nclasses = 3\nburn_in = 5\nbeta = 0.8\n"
EXPECTED = {"scan": {"spacing": [0.1, 0.2]}, "segment": {"classes": 3, "burn_in": 5, "beta": 0.8}}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# réglages\n{CLEAN}".encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.upper().replace("_", "-").encode(),
        CLEAN.replace("3", '"3"').replace("5", "5.0").replace("[0.1, 0.2]", '"0,1 x 0,2"').encode(),
    ],
)
def test_settings_as_people_save_them(tmp_path, content):
    (tmp_path / "s.toml").write_bytes(content)
    assert read_settings(tmp_path / "s.toml") == EXPECTED


def test_written_settings_read_back(tmp_path):
    write_settings(tmp_path / "s.toml", EXPECTED)
    assert read_settings(tmp_path / "s.toml") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("classes = 3", r"under one of \[scan\]"),
        ("[segment]\nclases = 3", "Did you mean 'classes'"),
        ("[segment]\nbeta = 0,8", "line 2"),
        ("[segment]\nclasses = 1", "from 2 to 16"),
        ("[segment]\nseed = 1\nSeed = 2", "twice"),
        ("[segment]\n[outline]", "either"),
        ("", "no settings"),
        ("version = 2", "newer"),
        ("[scan]\nsignal = 'b-mode'", "one of rf"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"s.toml: .*{cause}"):
        read_settings(tmp_path / "s.toml")


def test_settings_pasted_from_a_web_page_or_with_old_line_ends(tmp_path):
    (tmp_path / "s.toml").write_bytes("[segment]\rclasses\xa0=\xa03\r".encode())
    assert read_settings(tmp_path / "s.toml") == {"segment": {"classes": 3}}

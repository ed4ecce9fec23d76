"""Text decoding, URLs, versions and the cache."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck import cache
from envcheck.errors import InputError
from envcheck.text import decode
from envcheck.urls import file_name
from envcheck.versions import within

LINES = st.lists(st.text(st.characters(categories=["L", "N", "P"]), max_size=20), max_size=5)


@given(LINES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_text_is_the_same_however_it_was_saved(lines, encoding, line_end):
    assert decode(line_end.join(lines).encode(encoding), "f") == "\n".join(lines)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_text_in_an_encoding_that_is_not_read_is_told_to_be_saved_as_utf_8(encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        decode("trl==0.14.0".encode(encoding), "f")


def test_a_stray_byte_spoils_only_itself():
    assert decode(b"# caf\xe9\n" + "-r 依赖.txt".encode(), "f") == "# caf\ufffd\n-r 依赖.txt"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://example.org/a/torch-2.6.0%2Bcu124.whl?next=/b#sha256=0", "torch-2.6.0+cu124.whl"),
        ("https://[masked]/trl/", "trl"),
    ],
)
def test_a_file_name_has_no_query_fragment_or_quoting(url, name):
    assert file_name(url) == name


def test_a_binary_file_is_refused():
    with pytest.raises(InputError, match="binary"):
        decode(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0>\0", "f")


@pytest.mark.parametrize(
    ("version", "bounds", "inside"),
    [
        ("0.6.6.post1", "<0.7", True),
        ("2.6.0+cu124", "==2.6.0", True),
        ("2.6.0+not~legal", "<2.7", True),
        ("0.7.0.dev3", "<0.7", None),
        ("0.7.0rc1", ">=0.7,<0.8", None),
        ("0.7.0rc1", ">=0.7,<0.6", False),
        ("0.7.1.dev3", ">=0.7", True),
        ("unknown", "<1", None),
    ],
)
def test_a_development_build_on_a_bound_is_undecided(version, bounds, inside):
    assert within(version, bounds) is inside


def test_the_cache_forgets_when_a_file_changes_or_its_own_is_damaged(tmp_path):
    source = tmp_path / "source"
    source.write_text("a")
    cache.store("kind", "key", [1], [source])
    assert cache.load("kind", "key") == [1]
    source.write_text("bb")
    assert cache.load("kind", "key") is None

    cache.store("kind", "key", [2], [source])
    [stored] = (cache.folder() / "kind").iterdir()
    stored.write_bytes(stored.read_bytes()[:-3])
    assert cache.load("kind", "key") is None


def test_a_cache_that_cannot_be_written_is_only_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ENVCHECK_CACHE_DIR", str(tmp_path / "file"))
    cache.store("kind", "key", [1], [])
    assert cache.load("kind", "key") is None

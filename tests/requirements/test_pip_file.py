import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.requirements import RequirementList, read_requirements


def read(folder, text, **others):
    for name, content in {"main": text, **others}.items():
        (folder / f"{name}.txt").write_text(content)
    found = RequirementList()
    read_requirements(folder / "main.txt", found)
    return found


def test_reads_comments_hashes_includes_constraints_and_options(tmp_path):
    found = read(
        tmp_path,
        "# training\ntrl[vllm] >= 0.14  # why\nnumpy==1.26.4 \\\n  --hash=sha256:00\n"
        "-r more.txt\n-c caps.txt\n"
        "--extra-index-url https://example.org/simple\nhttps://example.org/a_b-1.0-py3-none-any.whl\n",
        more="peft; python_version > '3.8'",
        caps="torch<2.6",
    )
    assert [one.name for one in found.requirements] == ["trl", "numpy", "peft", "a-b"]
    assert list(map(str, found.constraints)) == ["torch<2.6"]
    assert found.index_options == ["--extra-index-url=https://example.org/simple"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("flash-attn == 0.27.4 post1", r"main\.txt:2: .* is not a requirement"),
        ("-e .", "editable"),
        ("-r main.txt", "includes itself"),
        ("-r gone.txt", "cannot read"),
        ("trl @ git+https://example.org/trl.git", "only a release or a wheel"),
        ("a @ https://ann:hunter2@example.org/a-1-py3-none-any.whl", "credentials"),
        ("a b https://ann:hunter2@example.org/", "not a requirement"),
        ("--frobnicate", "no such option"),
    ],
)
def test_what_cannot_be_locked_is_refused_with_its_line(tmp_path, line, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, f"trl\n{line}")
    assert "hunter2" not in str(refusal.value)


SPECS = st.from_regex(r"[a-z]{1,8}((==|>=|<)[1-9]\.[0-9])?", fullmatch=True)


@given(st.lists(st.tuples(SPECS, st.sampled_from(["", "  # note", " \\\n --hash=sha256:0", "\n", "\t"]))))
def test_decoration_changes_nothing(tmp_path_factory, lines):
    found = read(tmp_path_factory.mktemp("r"), "\n".join(spec + extra for spec, extra in lines))
    assert list(map(str, found.requirements)) == [spec for spec, _ in lines]


@given(st.text("ab-=<[];@:/#\\ \n.1'"))
def test_any_text_is_read_or_refused_with_its_file(tmp_path_factory, text):
    try:
        found = read(tmp_path_factory.mktemp("r"), text)
    except InputError as error:
        assert "main.txt" in str(error)
    else:
        assert len(found.requirements) <= text.count("\n") + 1

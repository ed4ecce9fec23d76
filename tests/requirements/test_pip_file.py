"""Requirements files, read as pip's req_file.py reads them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.requirements import read_plans


def read(folder, text, **others):
    for name, content in {"main": text, **others}.items():
        (folder / f"{name}.txt").write_text(content)
    [plan] = read_plans(folder / "main.txt")
    return plan.steps[0]


def specs(step, role="requirement"):
    return [f"{one.name}{one.specifier}" for one in step.requirements if one.role == role and not one.problem]


def test_reads_comments_hashes_includes_constraints_and_options(tmp_path):
    step = read(
        tmp_path,
        "# training \\\ntrl[vllm] >= 0.14  # why\nnumpy==1.26.4 \\\n  --hash=sha256:00\n"
        "-r more.txt\n-c caps.txt\n"
        "--extra-index-url https://example.org/simple\nhttps://example.org/a_b-1.0-py3-none-any.whl\n",
        more="peft; python_version > '3.8'",
        caps="torch<2.6",
    )
    assert specs(step) == ["trl>=0.14", "numpy==1.26.4", "peft", "a-b"]
    assert specs(step, "constraint") == ["torch<2.6"]
    assert step.index_options == ("--extra-index-url=https://example.org/simple",)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "--extra-index-url http://a/s --trusted-host a",
            ["--extra-index-url=http://a/s", "--trusted-host=a"],
        ),
        ("--pre --no-index -f 'http://a/b c'", ["--find-links=http://a/b c", "--no-index", "--pre"]),
        ("-ihttp://a/s", ["--index-url=http://a/s"]),
        ("--extra-index http://a/s", ["--extra-index-url=http://a/s"]),
        ("--extra-index-url http://a/s\n-i http://b/s", ["--index-url=http://b/s"]),
        ("torch --index-url http://a/s", []),
    ],
)
def test_options_mean_what_they_mean_to_pip(tmp_path, text, options):
    assert list(read(tmp_path, f"trl\n{text}").index_options) == options


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("flash-attn==2.8.3 --no-build-isolation", "no such option: --no-build-isolation"),
        ("--frobnicate=hunter2", "no such option"),
        ("--index-url", "requires 1 argument"),
        ("-f 'open", "quote"),
        ("torch==${ENVCHECK_UNSET}", "ENVCHECK_UNSET is not set"),
        ("-r ${ENVCHECK_UNSET}/base.txt", "ENVCHECK_UNSET is not set"),
        ("a b https://ann:hunter2@example.org/", "Expected"),
    ],
)
def test_a_line_that_pip_stops_at_has_a_problem(tmp_path, line, problem):
    _, bad = read(tmp_path, f"trl\n{line}").requirements
    assert problem in bad.problem
    assert bad.location.line == 2
    assert "hunter2" not in bad.text + bad.problem


def test_variables_are_expanded_but_neither_shown_nor_put_into_a_url(tmp_path, monkeypatch):
    for name, value in {"V": "2.8.0", "HERE": ".", "INDEX": "https://a/s", "TOKEN": "hunter2"}.items():
        monkeypatch.setenv(name, value)
    text = "torch==${V}\n-r ${HERE}/base.txt\n-i ${INDEX}\nown @ git+https://${TOKEN}@example.org/own.git"
    step = read(tmp_path, text, base="trl")
    assert specs(step) == ["torch==2.8.0", "trl", "own"]
    assert step.index_options == ("--index-url=https://a/s",)
    assert step.requirements[0].text == "torch==${V}"
    assert step.requirements[2].url == "git+https://${TOKEN}@example.org/own.git"


def test_a_file_of_constraints_may_bring_requirements(tmp_path):
    step = read(tmp_path, "-c caps.txt", caps="torch<2.6\n-r more.txt", more="trl")
    assert (specs(step), specs(step, "constraint")) == (["trl"], ["torch<2.6"])


def test_an_egg_names_a_git_source_and_its_extras(tmp_path):
    [line] = read(tmp_path, "-e git+https://example.org/r.git@v1#egg=Own[a]&subdirectory=s").requirements
    assert (line.name, line.extras, line.editable) == ("own", ("a",), True)
    assert line.url == "git+https://example.org/r.git@v1#subdirectory=s"


@pytest.mark.parametrize(
    ("line", "message"), [("-r main.txt", "includes itself"), ("-r gone.txt", "cannot read")]
)
def test_an_include_that_cannot_be_followed_is_bad_input(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"trl\n{line}")


SPECS = st.from_regex(r"[a-z]{1,8}((==|>=|<)[1-9]\.[0-9])?", fullmatch=True)


@given(st.lists(st.tuples(SPECS, st.sampled_from(["", "  # note", " \\\n --hash=sha256:0", "\n", "\t"]))))
def test_decoration_changes_nothing(tmp_path_factory, lines):
    step = read(tmp_path_factory.mktemp("r"), "\n".join(spec + extra for spec, extra in lines))
    assert specs(step) == [spec for spec, _ in lines]


@given(st.text("abei-=<[];@:/#\\ \n.1'${}"))
def test_any_text_is_read_or_refused_with_its_file(tmp_path_factory, text):
    try:
        step = read(tmp_path_factory.mktemp("r"), text)
    except InputError as error:
        assert "main.txt" in str(error)
    else:
        assert len(step.requirements) <= text.count("\n") + 1

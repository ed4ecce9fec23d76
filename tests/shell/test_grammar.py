import shutil
import subprocess

import pytest

REJECTED = [
    ('M="a/b\nexport P=grpo\npython t.py --model $M', 1, '"'),
    ('M="a/b\nP="grpo"\npython t.py --model "$M"', 1, '"'),
    ("echo it's late\npython t.py", 1, "'"),
    ("python t.py\nif [ -d o ]; then\n echo done", 2, "if"),
    ("if [ -d o ] then\n echo a\nfi", 1, "if"),
    ("if true; then\n # nothing\nfi", 3, "fi"),
    ("for a in 1 2; do\n if true; then\n  echo a\ndone", 2, "if"),
    ("for a in 1 2\n echo a\ndone", 1, "for"),
    ("while true; do\n echo a", 1, "while"),
    ("case $1 in\n a) echo a;;\npython t.py", 1, "case"),
    ("f() {\n echo a\npython t.py", 1, "{"),
    ("A=(\n --bf16\npython t.py", 1, "("),
    ("N=$(nproc\npython t.py", 1, "$("),
    ("N=${N:-4\npython t.py", 1, "${"),
    ("N=`nproc\npython t.py", 1, "`"),
    ("python t.py\nfi", 2, "fi"),
    ("python t.py\n  | tee log", 2, "|"),
    ("python t.py &&", 1, "&&"),
    ("python t.py >\necho a", 1, ">"),
    ("echo Training (GRPO)", 1, "("),
]
VALID = [
    "echo done fi then } {",
    "# it's a comment\necho a#'b' $# ${#A[@]} ${A#*/} $$",
    "cat <<EOF\nit's (\nEOF",
    "cat <<-'A' <<B | cat\n\tif '\n\tA\n(\nB",
    "A=$(cat <<EOF\nit's )\nEOF\n)",
    "A=$(cat <<EOF\ntext\nEOF)",
    "A=$(case $1 in a) echo 1;; (b|c) ;& *) echo 2\nesac)",
    "A=(\n a # it's\n 'b)'\n)\ndeclare -A B=([a]=1)",
    """echo "$(echo "a'b")" "${A:-"b c"}" $'it\\'s' "$" "a$'" "${A//'"'/}" """,
    "[[ $1 =~ ^(#|a b)$ && ( a < b ) ]] && echo a",
    "((a = (1 << 2)))\necho $((1 << 2)) $[(1 + 2) * 3] $((16#ff))",
    "((echo a); (echo b))",
    "for ((i = 0; i < 2; i++)) do :; done\nfor a do :; done\nfor a in b; { :; }",
    "function f { :; }\nfunction g() ( : )\nh ()\n{ :; } >&2\nfunction i ( echo a )",
    "if ! (true) then { :; } fi",
    "while read -r a; do :; done < <(ls) 2>&1 |& cat",
    "time { :; }\ntime\n! true\n> log",
    "true &&\n # why\n true |\n cat &",
    "shopt -s extglob\nls !(a|b)",
    "a[(1 + 2)]=x",
    "coproc A { cat; }",
    'python -c "\nprint(1)\n"\nexec 3<>file 4>&-',
    "if true; \\\nthen :; \\\nfi",
]


def faults(run):
    return [
        (mistake.location.line, mistake.token)
        for mistake in run.mistakes
        if mistake.kind in ("unclosed", "unexpected")
    ]


@pytest.mark.parametrize(("text", "line", "token"), REJECTED)
def test_what_bash_rejects_is_one_mistake_at_its_line(text, line, token, read):
    run = read(text)
    assert faults(run) == [(line, token)]
    assert len(run.mistakes) == 1


@pytest.mark.parametrize("text", VALID)
def test_what_bash_accepts_is_no_syntax_error(text, read):
    assert faults(read(text)) == []


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("text", [*VALID, *(text for text, _, _ in REJECTED)])
def test_bash_agrees(text):
    parsed = subprocess.run(
        ["bash", "-O", "extglob", "-n"], input=text.encode(), capture_output=True, check=False
    )
    assert (parsed.returncode == 0) == (text in VALID)


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("train.sh", "#!/bin/zsh\nfor a (1 2) python t.py", 2),
        ("issue.md", "```\npython t.py\nTraceback (most recent call last):\n```", 3),
        ("train.sh", "cat <<EOF\n  EOF\npython t.py", 1),
        ("train.sh", "true\nbash -c 'if true; then python t.py'", 2),
    ],
)
def test_what_may_be_valid_is_only_unread(name, text, line, read):
    assert [(mistake.kind, mistake.location.line) for mistake in read({name: text}).mistakes] == [
        ("unread", line)
    ]


def test_a_script_that_another_starts_is_checked_too(read):
    run = read("bash inner.sh", {"inner.sh": "true\ndone"})
    assert [str(mistake.location) for mistake in run.mistakes] == ["inner.sh:2"]


def test_a_placeholder_is_an_unknown_value_and_no_redirection(read):
    assert read("export PYTHONPATH=$PYTHONPATH:<your_path>\npython t.py --port <port>").mistakes == ()

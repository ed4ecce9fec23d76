"""Real bash is the oracle: `python` is a stub that prints its arguments and one variable."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envcheck.launch.files import Files
from envcheck.shell.scripts import read_scripts
from envcheck.shell.values import HOLES, is_known

pytestmark = pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")

STUB = '#!/bin/sh\nprintf "%s\\037" "${SEEN-unset}" "$@"; printf "\\036"\n'

SCRIPTS = {
    "quotes": 'a=\'x  y\'; python $a "$a" \'$a\' \\$a "\\$a \\" \\n" a"b"\'c\' "" $\'plain\' x\\ y',
    "defaults": r"""
e=; s=v
python ${u:-1} ${e:-2} "${e-3}" ${s:-4} ${s:+5} ${u:+6} ${n:=7} $n ${u:-$s/x} ${u:-"a b"} ${u:-a b}
""",
    "nested default": 's=v; a=${a:-"${b:-${s}}/d"}; l=${l:-["x"]}; python $a $l',
    "paths of variables": r"""
a=1; b=2; c=3
d=$a/x/$b/$c
e=r/$a/$b/c_$c.yaml
python $d $e
""",
    "trimming": r"""
p=/a/b.tar.gz
python ${p##*/} ${p#*/} ${p%.*} ${p%%.*} ${p//./-} ${p/b/B} ${p^^} ${p:1:3} ${#p}
""",
    "arrays": r"""
a=(1 "2 3"
 # note
 k=[x,y]); a+=(4); e=()
python "${a[@]}" ${a[@]} "${a[*]}" "${a[1]}" $a ${#a[@]} "${e[@]}" "x${a[@]}y"
""",
    "arithmetic": r"""
n=8
python $((n*2+1)) $(( $n / 3 )) $((-7/2)) $((-7%3)) $((2**10)) $(((n+2)*3)) $((n>2)) $((1<<4))
""",
    "continuations": "python a=1 \\\n  b=2\\\nc=3 \\\n\t'd\\\ne' \"f\\\ng\"",
    "assignments on a line": r"""
a=1 b=2
python $a
python $b
""",
    "prefix": r"""
SEEN=1 python a
python b
SEEN=2
python c
export SEEN
python d
unset SEEN
python e
""",
    "env": r"""
env SEEN=3 python a
python b
set -a
SEEN=4
python c
""",
    "arguments in a string": r"""
o="--a 1"
o+=" --b 2"
o="$o \
 --c 3"
python $o
""",
    "if": r"""
m=b
if [ "$m" = a ]; then x=1; elif [[ $m == b* && 2 -gt 1 ]]; then x=2; else x=3; fi
python $x
""",
    "tests": r"""
e=
[ -z "$e" ] && python a
[ -n "$u" ] || python b
test 1 -eq 2 || python c
! [ a != a ] && python d
((2>1)) && python e
""",
    "quoted pattern": r"""
m=abc
[[ $m == "a*" ]] || python a
case $m in "a*") python b;; a*) python c;; esac
""",
    "case": r"""
m=v2
case $m in a|b) x=1;; v*) x=2;; *) x=3;; esac
python $x
""",
    "for": r"""
for n in 1 2 3; do [ $n = 2 ] && continue; python $n; done
for n in a b; do python $n; break; done
""",
    "functions": r"""
f() { local x=$1; shift; python $x "$@" $#; return; python no; }
x=0
f a "b c" d
python $x
""",
    "subshells": r"""
x=1
(x=2; python $x)
python $x | cat
{ x=3; }
python $x
""",
    "redirections": r"""
python a 2>/dev/null b </dev/null
python c 2>&1 | cat
""",
    "eval": r"""
c="python 'a b' c"
eval "$c"
export SEEN=1; x=2
bash -c 'python "${x:-none}" $1' name first
""",
    "set": r"""
set -- a "b c"
python "$@" "$*" $2 "${@:2}"
""",
    "exit": r"""
python a
exit 0
python b
""",
    "heredoc": r"""
cat >/dev/null <<EOF
python no
--flag
EOF
python yes
""",
    "hydra": "python +a.b='[1,2]' c=\"['x','y']\" d={e:1} ~f g=[console] h='${i}' j=a#b # k",
    "command in variables": r"""
p="python -u"; a=(python x)
$p y
"${a[@]}" z
""",
    "declare": r"""
declare -x SEEN=5
readonly r=1
export a=1 b="2 3"
python $r $a "$b"
""",
}


def both(script, write):
    [stub, path] = write({"bin/python": STUB, "train.sh": f"#!/bin/bash\n{script}\n"})
    stub.chmod(0o755)
    variables = {"PATH": f"{Path.cwd()}/bin:{os.defpath}"}
    out = subprocess.run([shutil.which("bash"), path], env=variables, capture_output=True, text=True).stdout
    real = [call.split("\x1f")[:-1] for call in out.split("\x1e")[:-1]]
    files = Files([path], live=False)
    ours = []
    for command in read_scripts(files.given, files).commands:
        seen = command.variables.get("SEEN")
        ours.append(
            [seen.value if seen and seen.value else "unset", *(word.text for word in command.words[1:])]
        )
    return ours, real


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_commands_are_those_that_bash_runs(script, write):
    ours, real = both(script, write)
    assert real
    assert ours == real


_ATOMS = [
    "x",
    "1",
    "=",
    "/",
    ".",
    "-",
    ",",
    "$a",
    "${b}",
    "$e",
    "${e:-d}",
    "${a:+p}",
    "$((n+1))",
    "${l[1]}",
    "${b%% *}",
]
_ATOM = st.sampled_from(_ATOMS)
_QUOTED = st.lists(_ATOM | st.sampled_from([" ", "'", "#", "${l[@]}", '\\"']), max_size=3).map(
    lambda parts: f'"{"".join(parts)}"'
)
_WORD = st.lists(
    _ATOM | _QUOTED | st.sampled_from(["'$a b'", "\\ y", "${l[@]}"]), min_size=1, max_size=4
).map("".join)
_GAP = st.sampled_from([" ", " \\\n  ", "\t"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(assigned=_WORD, words=st.lists(st.tuples(_GAP, _WORD), max_size=5))
def test_any_known_word_is_the_one_that_bash_makes(assigned, words, write):
    arguments = "".join(gap + word for gap, word in words)
    script = f"a=A; b='B  C'; e=; n=4; l=(L 'M N')\nv={assigned}\npython \"$v\"{arguments} end"
    [ours], [real] = both(script, write)
    if all(map(is_known, ours)):
        assert ours == real
    else:  # "$a" and "x" ran together into the name of an unset variable
        assert "".join(HOLES.sub("", word) for word in ours) == "".join(real)

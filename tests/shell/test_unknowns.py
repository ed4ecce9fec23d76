import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envcheck.errors import InputError

VERL = "python3 -m verl.trainer.main_ppo"


@pytest.mark.parametrize(
    "setup",
    [
        "N=$(nvidia-smi -L | wc -l)",
        "N=`nproc`",
        "N=$1",
        "N=$SLURM_GPUS_ON_NODE",
        "N=1; if [ -f big ]; then N=2; fi",
        "N=1; grep -q x y && N=2",
        "N=1; case $(hostname) in a*) N=2;; esac",
        "N=1; while [ $# -gt 0 ]; do N=$2; shift; done",
        "N=1; for f in *.txt; do N=$((N+1)); done",
        "N=1; ((N++))",
        "N=1; read N",
        "source elsewhere.sh",
        "export $(cat .env); N=${N:-1}",
        'eval "$(setup_cluster)"',
        "N=$((1/0))",
    ],
)
def test_a_value_that_only_running_would_tell_is_unknown(setup, read):
    run = read(f"{setup}\n{VERL} trainer.n_gpus_per_node=$N trainer.nnodes=1")
    assert not run.options["trainer.n_gpus_per_node"].known
    assert run.get("processes") is None
    assert run.options_whole
    assert run.mistakes == ()


def test_what_every_branch_agrees_on_is_known(read):
    run = read(
        f"if [ -f a ]; then N=4; else N=4; fi\n[ -d b ] || {{ N=1; exit 1; }}\n{VERL} trainer.nnodes=$N"
    )
    assert run.get("nodes").value == 4


def test_an_option_added_on_an_open_branch_is_not_certain(read):
    run = read(f'A=(data.seed=1)\nif [ -f a ]; then A+=(trainer.nnodes=2); fi\n{VERL} "${{A[@]}}"')
    assert run.options["data.seed"].known
    assert not run.options["trainer.nnodes"].certain
    assert not run.options["trainer.nnodes"].known


@pytest.mark.parametrize(("more", "open_ended"), [('"$@"', True), ("$EXTRA", True), ("$(cat more)", False)])
def test_arguments_out_of_sight_leave_no_default_certain(more, open_ended, read):
    run = read(f"{VERL} data.seed=1 {more}")
    assert (run.options_whole, run.open_ended) == (False, open_ended)
    assert not (run.get("generations") and run.get("generations").certain)


def test_a_positional_parameter_is_a_flags_value(read):
    run = read('MODEL=$1\ntrl grpo --model_name_or_path $MODEL --bf16 "$@"')
    assert not run.options["model_name_or_path"].known
    assert run.options["bf16"].value is True


def test_a_guard_on_the_scripts_arguments_does_not_hide_the_run(read):
    run = read(f'if [ -z "$1" ]; then echo usage; exit 1; fi\n{VERL} trainer.nnodes=3')
    assert run.get("nodes").value == 3


def test_nothing_in_a_script_is_run(read, tmp_path):
    read(f"touch a; X=$(touch b); echo > c; eval touch d; bash -c 'touch e'; {VERL} x.y=`touch f`")
    assert [path.name for path in tmp_path.iterdir()] == ["train.sh"]


@pytest.mark.parametrize(
    "bomb",
    [
        "a=xxxxxxxx\n" + "a=$a$a\n" * 80,
        "a=(x x)\n" + 'a=("${a[@]}" "${a[@]}")\n' * 80,
        "a=" + "x" * 900 + "\n" + "a=${a//x/$a}\n" * 5,
        "f() { f; f; }\nf\n",
        "c='eval $c; eval $c'\neval $c\n",
        "for a in 1 2 3 4 5 6 7 8; do " * 9 + "x=1; " + "done; " * 9 + "\n",
        "x=$((9**9**9**9))\n",
    ],
    ids=["text", "array", "replacement", "recursion", "eval", "loops", "power"],
)
def test_a_script_that_would_never_end_is_still_read(bomb, read):
    assert read(f"#!/bin/bash\n{bomb}{VERL} trainer.nnodes=3").get("nodes").value == 3


def test_deep_nesting_is_refused(read):
    with pytest.raises(InputError, match="nested too deeply"):
        read("#!/bin/bash\n" + "if true; then\n" * 2000 + "fi\n" * 2000)


_SYNTAX = """
    if then else fi for in do done case esac while [ ] [[ ]] (( )) ( ) { } ;; ; && || | & ! < > <<E E
    ${ $( $(( ` ' " \\ # $a ${a[ a= a+=( --b c.d= f() export local eval shift exit source é 1
"""
_PROGRAMS = [
    VERL,
    "bash -c",
    "accelerate launch",
    "torchrun",
    "deepspeed",
    "trl grpo",
    "vllm serve",
    "ray job submit",
]
_PIECES = [*_SYNTAX.split(), *_PROGRAMS, "\n"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(_PIECES), max_size=25))
def test_broken_syntax_does_not_crash_the_reader(read, pieces):
    run = read("#!/bin/bash\n" + " ".join(pieces))
    assert "\ue000" not in repr(run)

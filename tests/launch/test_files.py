import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.launch.configs import read_config
from envcheck.launch.documents import read_document

VERL = "python3 -m verl.trainer.main_ppo"
KINDS = {
    "shell": f"# a title\nN=2\n{VERL} trainer.nnodes=$N\n",
    "python": '"""Trains."""\nfrom trl import GRPOConfig\nGRPOConfig()\n',
    "accelerate": "# a title\ndistributed_type: MULTI_GPU\nnum_processes: 2\n",
    "deepspeed": '{\n\t"zero_optimization": {"stage": 3},\n}\n',
    "recipe": "---\nmodel_name_or_path: m\nbf16: true\n",
    "model": '{"model_type": "qwen2", "hidden_size": 896}',
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_kind_is_told_from_the_content(kind, encoding, line_end, write):
    [path] = write({"file.txt": KINDS[kind].replace("\n", line_end).encode(encoding)})
    assert read_document(path).kind == kind


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.sh", "oumi train config.yml\n"),
        ("job.slurm", "make train\n"),
        ("file.txt", "# SFT\nautotrain llm --train --peft\n"),
        ("file.txt", "./train \\\n    lr=1e-6\n"),
        ("file.txt", "set -e\ntune run lora\n"),
        ("file.txt", "cd src\nmake train\n"),
    ],
)
def test_a_shell_script_is_read_though_its_command_is_unknown(name, text, read):
    run = read({name: text})
    assert (run.framework, list(run.settings)) == (None, ["shell"])


def bomb():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["output_dir: &l0 x", *levels])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a launch file"),
        ("It crashed again.\nAny idea why?\n", "not a launch file"),
        ("torch==2.5.1\ntrl==0.14.0\npython-dateutil==2.9\n", "not a launch file"),
        ("Package Version\ntrl 0.14.0\nvllm 0.7.1\n", "not a launch file"),
        ("torch --index-url https://example.org/cu124\n", "not a launch file"),
        ("torch==2.5.1 \\\n    --hash=sha256:00\n", "not a launch file"),
        ("It crashed with --use_vllm.\n", "not a launch file"),
        ("name: ci\non: push\n", "not a launch file"),
        ("output_dir: out\nbeta: [1\n", r"file\.txt:3 is not valid YAML"),
        ('{"cells": [', "not a valid notebook"),
        ("output_dir: " + "[" * 5000, "nested too deeply"),
        ("output_dir: &a [*a]", "nested too deeply"),
        (bomb(), "expands to more than"),
        ("#!/bin/bash\n" + "# x\n" * 600_000, "too long"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\x03", "binary"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_no_launch_file_is_refused_with_the_cause(text, message, read):
    with pytest.raises(InputError, match=message):
        read({"file.txt": text})


def test_named_files_are_found_from_the_repositorys_root(read):
    beside = {
        "scripts/common.sh": "N=3",
        "recipes/r.yaml": "num_generations: 6",
        "src/z.json": '{"zero_optimization": {"stage": 1}}',
    }
    script = """
        source "$(dirname "$0")/common.sh"
        cd src
        torchrun --nproc_per_node $N grpo.py --config recipes/r.yaml --output_dir out --deepspeed z.json
    """
    run = read({"scripts/train.sh": script}, beside)
    assert [run.get(name).value for name in ("processes", "generations", "zero_stage")] == [3, 6, 1]


def test_a_given_file_stands_in_for_one_named_by_another_machines_path(read):
    run = read({"train.sh": "trl grpo --config /home/me/r.yaml", "r.yaml": "num_generations: 6"})
    assert run.get("generations").value == 6


@pytest.mark.parametrize("live", [True, False])
def test_an_absolute_path_elsewhere_is_followed_only_on_a_live_environment(live, read, tmp_path_factory):
    recipe = tmp_path_factory.mktemp("elsewhere") / "r.yaml"
    recipe.write_text("num_generations: 6")
    assert read(f"trl grpo --config {recipe}", live=live).options_whole == live


def test_a_named_pipe_is_not_opened(read, tmp_path):
    os.mkfifo(tmp_path / "r.yaml")
    assert not read("trl grpo --config r.yaml").options_whole


def test_scripts_that_start_each_other_are_read_once(read):
    run = read({"a.sh": "export N=2\nbash b.sh", "b.sh": f"source a.sh\n{VERL} trainer.nnodes=$N"})
    assert run.get("nodes").value == 2


def test_a_script_of_exports_is_sourced_before_the_others(read):
    run = read({"train.sh": f"{VERL} trainer.nnodes=$N", "env.sh": "export N=2"})
    assert run.get("nodes").value == 2


def test_a_config_that_the_script_writes_outranks_a_stale_one(read):
    run = read(
        "N=6\ncat > r.yaml <<EOF\nbf16: true\nnum_generations: $N\nEOF\ntrl grpo --config r.yaml",
        {"r.yaml": "num_generations: 2"},
    )
    assert (run.get("generations").value, str(run.get("generations").location)) == (6, "train.sh:4")


def test_python_alone_loads_neither_yaml_nor_tree_sitter(write):
    write({"train.py": KINDS["python"]})
    code = """
import sys, pathlib, envcheck.records.facts, envcheck.launch
envcheck.launch.read_run([pathlib.Path("train.py")], envcheck.records.facts.Facts())
print({"yaml", "tree_sitter"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


_SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(10**9), 10**9)
    | st.floats(-1e30, 1e30)
    | st.text("a1 :#'\"\\", max_size=5)
)
_KEYS = st.text("abc_", min_size=1, max_size=3)


@given(
    st.dictionaries(
        _KEYS,
        st.dictionaries(_KEYS, _SCALARS | st.lists(_SCALARS, max_size=3), min_size=1, max_size=3),
        max_size=3,
    ),
    st.sampled_from([None, 2, "\t"]),
)
def test_json_reads_as_json_does(table, indent):
    keys = read_config(json.dumps(table, indent=indent), "ds.json")
    assert {name: each.value for name, each in keys.items()} == {
        f"{a}.{b}": value for a, inner in table.items() for b, value in inner.items()
    }


def test_a_script_is_read_from_inside_a_markdown_fence(read):
    run = read({"issue.md": "It fails:\n```bash\n$ trl grpo --num_generations 3\n```\nAny `idea`?"})
    assert (run.get("generations").value, run.get("generations").location.line) == (3, 3)


def test_arguments_are_read_from_a_here_document(read):
    run = read("""
        read -r -d '' training <<EOF
        openrlhf.cli.train_ppo \\
           --pretrain gpt2
        EOF
        deepspeed --module $training
    """)
    assert (run.framework, run.get("model").value) == ("openrlhf", "gpt2")


def test_an_f_string_of_python_312_is_read_on_any_python(read):
    run = read({"a.py": 'import trl\nprint(f"{row["question"]}, {n}")\ntrl.GRPOConfig(num_generations=3)'})
    assert run.get("generations").value == 3


@pytest.mark.parametrize(("arguments", "resumes"), [("", False), ("resume_from_checkpoint=True", True)])
def test_only_the_call_to_train_resumes(arguments, resumes, read):
    script = 'import trl\nconfig = trl.GRPOConfig(resume_from_checkpoint="last")\n'
    run = read({"a.py": f"{script}trl.GRPOTrainer(args=config).train({arguments})"})
    assert run.get("resume").value is resumes


def test_python_that_a_script_writes_keeps_its_ellipsis(read):
    run = read(
        "cat > a.py <<EOF\nimport trl\ndef f(): ...\ntrl.GRPOConfig(num_generations=3)\nEOF\npython a.py"
    )
    assert run.get("generations").value == 3


def test_the_no_break_spaces_of_a_web_page_are_spaces(read):
    run = read("python -m verl.trainer.main_ppo \\\n\xa0 \xa0actor_rollout_ref.rollout.n=3")
    assert (run.get("generations").value, run.mistakes) == (3, ())

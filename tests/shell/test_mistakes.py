from dataclasses import replace

import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose

VERL = "python3 -m verl.trainer.main_ppo"
RULES = [rule for rule in bundled_rules() if rule.family == "launch"]


def mistakes(run):
    return [(mistake.kind, mistake.location.line) for mistake in run.mistakes]


@pytest.mark.parametrize(
    ("text", "kind", "line"),
    [
        (f"{VERL} a.b=1\n  trainer.nnodes=2", "no-backslash", 1),
        (f"{VERL} \\\n a.b=1 # why\n  +c.d=1 trainer.nnodes=2", "no-backslash", 2),
        (f"{VERL} a.b=1 \\ \n  trainer.nnodes=2", "backslash-space", 1),
        (f"{VERL} a.b=1 \\  # why\n  trainer.nnodes=2", "backslash-space", 1),
        (f"{VERL} a.b=1 \\\n  # c.d=1 \\\n  trainer.nnodes=2", "comment", 2),
        (f"{VERL} a.b=1 # why \\\n  trainer.nnodes=2", "comment", 1),
        (f"{VERL} a.b=1\\\ntrainer.nnodes=2", "no-space", 1),
        (f"{VERL} a.b=1 \\\n\n  trainer.nnodes=2", "blank-line", 2),
        (f"set -x\r\n{VERL} a.b=1 \\\r\n  trainer.nnodes=2\r\n", "crlf", 2),
        ("torchrun --nnodes 2\n  train.py --bf16", "no-backslash", 1),
    ],
)
def test_a_broken_continuation_is_one_mistake_and_the_rest_is_read_as_meant(text, kind, line, read):
    run = read({"train.sh": text.encode()})
    assert mistakes(run) == [(kind, line)]
    assert run.get("nodes").value == 2


@pytest.mark.parametrize(
    "text",
    [
        "A=(\n  --bf16\n  # --fp16\n\n  a.b=1\n)",
        'A="\n  --bf16\n  --beta 0 \\ \n"',
        'A=(\n  "--bf16"\n  "a.b=1"\n)',
        "cat <<EOF\n  --help  show this\n  a.b=1\nEOF",
        "case $1 in\n  --gpus | -g )\n    x=1;;\n  --model=*) y=2;;\nesac",
        "# python old.py \\ \n#   --bf16",
        "python a.py \\\n  --bf16 \\\n  # --fp16",
        "python a.py \\\n  `# why` \\\n  --bf16",
        "python a.py\nexit 0\npython old.py\n  --bf16",
        "python a.py\r\npython b.py\r\n",
    ],
)
def test_lines_that_bash_accepts_are_not_mistakes(text, read):
    assert mistakes(read({"train.sh": f"set -e\nexport A=1\n{text}\n".encode()})) == []


@pytest.mark.parametrize(
    ("command", "variable", "option"),
    [
        (f"{VERL} trainer.nnodes=$N", "N", "trainer.nnodes"),
        (f"M=$BASE; {VERL} critic.model.path=${{M}}", "BASE", "critic.model.path"),
        (f'{VERL} data.train_files="$DATA_PATH/a.parquet"', "DATA_PATH", "data.train_files"),
        (f"{VERL} trainer.nnodes=$N\nexport N=1", "N", "trainer.nnodes"),
        ("torchrun --nproc_per_node $GPUS train.py", "GPUS", "--nproc_per_node"),
        ('trl grpo --model_name_or_path "$MODEL"', "MODEL", "--model_name_or_path"),
        ("trl vllm-serve --model $MODEL &\ntrl grpo --bf16", "MODEL", "--model"),
    ],
)
def test_an_option_left_empty_names_its_variable(command, variable, option, read):
    assert [(mistake.variable, mistake.option) for mistake in read(command).mistakes] == [(variable, option)]


@pytest.mark.parametrize(
    "command",
    [
        f"{VERL} trainer.nnodes=${{N:-1}} data.train_files=$HOME/a trainer.seed=$SLURM_JOB_ID",
        f"{VERL} trainer.experiment_name=$NAME trainer.rollout_data_dir=runs/$NAME",
        f"mode=sync\nif [ $mode = async ]; then raw=True; fi\n{VERL} data.return_raw_chat=$raw",
        "torchrun --node_rank $RANK --master_addr $MASTER_ADDR train.py --bf16 $EXTRA_ARGS",
    ],
)
def test_a_variable_that_is_provided_or_optional_is_no_mistake(command, read):
    assert read(command).mistakes == ()


def test_a_variable_that_is_not_exported_does_not_reach_another_script(read):
    run = read(
        "N=2\nexport G=4\nbash inner.sh", {"inner.sh": f"{VERL} trainer.nnodes=$N trainer.n_gpus_per_node=$G"}
    )
    assert [(mistake.variable, str(mistake.location)) for mistake in run.mistakes] == [("N", "inner.sh:1")]


@pytest.mark.parametrize(
    ("live", "exported", "severity"), [(True, False, "error"), (True, True, None), (False, True, "warning")]
)
def test_only_a_live_environment_is_asked_for_a_variable(
    live, exported, severity, read, facts_with, monkeypatch
):
    if exported:
        monkeypatch.setenv("ROLLOUT_TP_SIZE", "4")
    run = read(f"{VERL} actor_rollout_ref.rollout.tensor_model_parallel_size=$ROLLOUT_TP_SIZE", live=live)
    findings = diagnose(replace(facts_with(live=live), run=run), RULES).findings
    assert [finding.severity for finding in findings] == ([severity] if severity else [])
    assert bool(run.get("tensor_parallel")) == (severity is None)


def test_no_secret_enters_the_run(read, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hunter2hunter2")
    monkeypatch.setenv("MIRROR", "https://me:hunter2@example.org")
    script = """
        export WANDB_API_KEY=hunter2hunter2
        trl grpo --run_name $HF_TOKEN --output_dir $MIRROR --project $WANDB_API_KEY --hub_token hunter2hunter2
    """
    run = read(script, live=True)
    assert len(run.options) == 4
    assert "hunter2" not in repr(run)
    assert run.mistakes == ()

"""A fault in the launch files is found, or the report says what it could not read. It never passes."""

from dataclasses import replace

import pytest

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.launch import read_run

# 4 processes of 2 completions each: 4 generations divide the batch, and 3 do not.
START = "torchrun --nproc_per_node 4 train.py --output_dir o --per_device_train_batch_size 2"
GOOD, BAD = f"{START} --num_generations 4", f"{START} --num_generations 3"
PARSES = """
from trl import GRPOConfig, GRPOTrainer, TrlParser
args, = TrlParser((GRPOConfig,)).parse_args_and_config()
GRPOTrainer(model="m", args=args).train()
"""
HEAD = """from trl import GRPOConfig, GRPOTrainer
import argparse, dataclasses, os, subprocess, sys
def config(n): return GRPOConfig(output_dir="o", per_device_train_batch_size=2, num_generations=n)
def train(args): GRPOTrainer(model="m", args=args).train()
"""
RULES = {rule.id: rule for rule in bundled_rules()}


@pytest.fixture
def report(write, facts_with):
    def report(given, beside=(), rule="num-generations"):
        write({"train.py": PARSES, "ok.yaml": "num_generations: 4\n", **dict(beside)})
        facts = facts_with("trl==0.17.0 transformers==4.51.3 accelerate==1.6.0", gpus=4)
        run = read_run(write({"run.sh": given} if isinstance(given, str) else given), facts)
        return diagnose(replace(facts, run=run), [RULES[rule]])

    return report


def unread(report):
    return "\n".join(f"{part.location}: {part.what}" for part in report.reading.unread)


def test_the_report_says_how_it_read_the_run(report):
    done = report(GOOD)
    assert done.reading.read_as == ("Read run.sh as TRL 0.17.0's GRPO on 4 GPUs.",)
    assert (done.passed, done.reading.unread, done.reading.rehearse) == (1, (), None)


@pytest.mark.parametrize(
    "script",
    [
        f"{GOOD}\n{BAD}",
        f"for n in 4 8 3; do {START} --num_generations $n; done",
        f'case "$1" in a) {GOOD};; b) {BAD};; esac',
        f"go() {{ {START} --num_generations $1; }}\ngo 4\ngo 3",
        f"for n in 3 4; do\ncat > c.yaml <<EOF\nnum_generations: $n\nEOF\n{START} --config c.yaml\ndone",
    ],
)
def test_every_run_of_a_shell_script_is_judged(script, report):
    assert [finding.id for finding in report(script).findings] == ["num-generations"]


@pytest.mark.parametrize("order", [("a.sh", "b.sh"), ("b.sh", "a.sh")])
def test_every_file_is_judged_in_any_order(order, report):
    scripts = {"a.sh": GOOD, "b.sh": BAD}
    [finding] = report({name: scripts[name] for name in order}).findings
    assert finding.location.file == "b.sh"


@pytest.mark.parametrize(
    "body",
    [
        "for n in [4, 3]: train(config(n))",
        "args = config(4)\nfor n in [3, 4]:\n    args.num_generations = n\n    train(args)",
        "@dataclasses.dataclass\nclass C:\n    n: int = 4\n"
        "    def __post_init__(self): self.n = 3\ntrain(config(C().n))",
        "class C(GRPOConfig):\n    def __post_init__(self): self.num_generations = 3\n"
        "train(C(output_dir='o', per_device_train_batch_size=2, num_generations=4))",
        "args = config(4)\nvars(args).update(num_generations=3)\ntrain(args)",
        "args = config(4)\nargs.__dict__['num_generations'] = 3\ntrain(args)",
        "class Mine(GRPOTrainer):\n    def log(self, logs): ...\nMine(model='m', args=config(3))",
        "type Count = int\ndef same[T](n: T) -> T: return n\ntrain(config(same(3)))",
        "choices = {'a': config(4), 'b': config(3)}\ntrain(choices[sys.argv[1]])",
    ],
)
def test_the_value_that_a_python_script_ends_with_is_judged(body, report):
    found = report("torchrun --nproc_per_node 4 train.py", {"train.py": HEAD + body}).findings
    assert [finding.id for finding in found] == ["num-generations"]


@pytest.mark.parametrize(
    ("script", "says"),
    [
        (f"sed -i s/4/3/ ok.yaml\n{START} --config ok.yaml", "run.sh:1: This writes to ok.yaml"),
        (f"yq -i .n=3 ./*.yaml\n{START} --config ok.yaml", "writes to ok.yaml"),
        (f"echo 'num_generations: 3' >> ok.yaml\n{START} --config ok.yaml", "writes to ok.yaml"),
        (f"envsubst < t.yaml > ./ok.yaml\n{START} --config ok.yaml", "writes to ok.yaml"),
        (f"cp other.yaml ok.yaml\n{START} --config ok.yaml", "writes to ok.yaml"),
        (f"python tune.py --out=ok.yaml\n{START} --config ok.yaml", "writes to ok.yaml"),
        (f"sed -i s/4/3/ train.py\n{GOOD}", "writes to train.py"),
        (f"N=4\nexport $(cat .env)\n{START} --num_generations $N", "value of num_generations"),
        (f"N=4\nsource site.sh\n{START} --num_generations $N", "`source site.sh` sets"),
        (f"for n in $(seq 2 9); do {START} --num_generations $n; done", "value of num_generations"),
        (f"{START} --config gone.yaml", "gone.yaml was not found"),
        (f"{GOOD}\nbash stage2.sh", "stage2.sh was not found"),
        (f"{GOOD}\ntorchrun second.py", "second.py was not found"),
        (f'{GOOD}\ntmux new -d "{BAD}"', "What `tmux` starts"),
        (f'{GOOD}\nssh node2 "{BAD}"', "What `ssh` starts"),
        (f"{GOOD}\nmake sweep", "What `make` starts"),
        (f'{GOOD}\neval "$(cat next)"', "which command this is"),
        ("\n".join(f"{GOOD} --max_steps {steps}" for steps in range(1, 20)), "3 were not judged"),
        ("./go --fast", "No training command"),
    ],
)
def test_what_a_shell_script_leaves_open_is_told_and_does_not_pass(script, says, report):
    done = report(script)
    assert says in unread(done)
    assert (done.findings, done.passed, done.reading.rehearse) == ((), 0, "envcheck rehearse run.sh")
    assert {each.id for each in done.unchecked} == {"num-generations"}


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("for n in range(2, 9): train(config(n))", "value of num_generations"),
        (
            "args = config(3)\nif os.path.exists('x'): args.num_generations = 4\ntrain(args)",
            "value of num_gen",
        ),
        (
            "from mine import apply_site\nargs = config(4)\napply_site(args)\ntrain(args)",
            "apply_site was not",
        ),
        (
            "class C(GRPOConfig):\n    def __init__(self, **given): ...\ntrain(C(num_generations=4))",
            "__init__",
        ),
        ("class T(GRPOTrainer):\n    def __init__(self, **given): ...\nT(args=config(4))", "a subclass"),
        ("train(config(4))\nsubprocess.run(['torchrun', 'next.py'])", "subprocess.run starts"),
        ("train(config(4))\nmap(lambda n: GRPOConfig(num_generations=n), [3])", "did not reach"),
        ("train(config(4)", "train.py:5 is not valid Python"),
    ],
)
def test_what_a_python_script_leaves_open_is_told_and_does_not_pass(body, says, report):
    done = report("torchrun --nproc_per_node 4 train.py", {"train.py": HEAD + body})
    assert says in unread(done)
    assert (done.findings, done.passed) == ((), 0)
    assert {each.id for each in done.unchecked} == {"num-generations"}


@pytest.mark.parametrize(
    "script",
    [
        f"{START} --config ok.yaml\nsed -i s/4/3/ ok.yaml",
        f"cp ok.yaml runs/ok.yaml\ncat ok.yaml\nsed s/4/3/ ok.yaml\n{START} --config ok.yaml",
        f"python prepare_data.py --config ok.yaml\n{START} --config ok.yaml > log.txt 2>&1",
        f"source .venv/bin/activate\npkill -f torchrun\necho {BAD}\n{GOOD}",
    ],
)
def test_a_command_that_changes_nothing_leaves_the_run_read(script, report):
    done = report(script)
    assert (unread(done), done.passed) == ("", 1)


def test_a_file_of_variables_in_sight_leaves_other_variables_known(report):
    done = report(f"N=3\nexport $(cat keys.env)\n{START} --num_generations $N", {"keys.env": "PROJECT=x\n"})
    assert done.findings[0].severity == "error"


def test_rules_about_the_shell_do_not_pass_on_a_python_file(report):
    assert report({"train.py": PARSES}, rule="script-syntax").passed == 0
    assert report(GOOD, rule="script-syntax").passed == 1


def test_a_model_that_is_loaded_out_of_sight_leaves_its_device_map_unchecked(report):
    beside = {"z.json": '{"zero_optimization": {"stage": 3}}'}
    done = report("torchrun gone.py --deepspeed z.json", beside, rule="zero3-device-map")
    assert (done.passed, len(done.unchecked)) == (0, 1)


def test_a_secret_in_an_unread_command_is_not_quoted(report):
    token = "hf_" + "a1B2c3D4e5" * 4
    assert token[:20] not in unread(report(f"export $(fetch {'x' * 60} --token {token})\n{GOOD}"))

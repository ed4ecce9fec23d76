"""A log gives the same cause at any size, and however it was stored, cut or pasted."""

import gzip
import json
import random
import re
import textwrap

import pytest

from envcheck import explain
from envcheck.logs.stream import CHUNK

SITE = "/venv/lib/python3.11/site-packages"
LAUNCHER = f"""\
Traceback (most recent call last):
  File "{SITE}/torch/distributed/run.py", line 910, in run
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
"""


def raised(message):
    lines = [
        "Traceback (most recent call last):",
        '  File "/home/someone/projects/reasoning/experiments/second_attempt/train.py", line 9, in <module>',
        "    trainer.train()",
        f'  File "{SITE}/transformers/trainer.py", line 2245, in _inner_training_loop',
        "    return inner_training_loop(",
        f'  File "{SITE}/trl/trainer/grpo_trainer.py", line 321, in _calculate_rewards',
        "    output = reward_func(prompts=prompts, completions=completions, **reward_kwargs)",
        message,
    ]
    return "".join(f"[rank1]: {line}\n" for line in lines)


FAILURES = {
    "gpu-out-of-memory": raised("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"),
    "disk-full": raised("OSError: [Errno 28] No space left on device"),
    "reward-signature": raised("TypeError: accuracy() missing 1 required positional argument: 'answer'"),
    "host-out-of-memory": "slurmstepd: error: Detected 1 oom_kill event in StepId=12.0.\n",
    "job-time-limit": "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01 DUE TO TIME LIMIT ***\n",
    "process-killed": "train.sh: line 3:  4121 Killed                  python train.py\n",
    "native-crash": "E0201 10:55:56.239000 29 api.py:869] failed (exitcode: -11) local_rank: 1 (pid: 2)\n",
}


def docker(log, rng):
    """Go's encoder escapes angle brackets, and a long line takes several records."""

    def records(line):
        cut = rng.randrange(len(line)) if len(line) > 100 else 0
        for part in filter(None, (line[:cut], line[cut:])):
            record = json.dumps({"log": part, "stream": "stderr", "time": "2025-01-01T00:00:00Z"})
            yield record.replace("<", "\\u003c").replace(">", "\\u003e") + "\n"

    lines = log.splitlines(keepends=True)
    written = {line: "".join(records(line)) for line in dict.fromkeys(lines)}
    return "".join(map(written.get, lines))


def wrapped(log):
    return re.sub(r"([^\n]{72})(?=[^\n])", "\\1\n", log)


FORMS = {
    "plain": lambda log, _: log,
    "odd spaces": lambda log, rng: log.replace(" ", rng.choice("\xa0\u2002\u202f\u3000")),
    "windows": lambda log, _: log.replace("\n", "\r\n"),
    "indented": lambda log, _: textwrap.indent(log, "    "),
    "unindented": lambda log, _: log.replace("]:     ", "]: ").replace("]:   ", "]: "),
    "docker": docker,
    "docker, cut off": lambda log, rng: docker(log, rng)[: -rng.randrange(1, 70)],
    "kubernetes": lambda log, _: textwrap.indent(log, "2025-01-01T00:00:00.123456789Z stderr F "),
}


def cause(data, tmp_path):
    (tmp_path / "run.log").write_bytes(data)
    (tmp_path / "env.txt").write_text("trl==0.19.1\n")
    return [finding.id for finding in explain(tmp_path / "run.log", dump=tmp_path / "env.txt").findings]


def around(failure, rng, before, after):
    step = "{'loss': 0.01, 'grad_norm': 0.3, 'reward': 0.5, 'epoch': 0.1}" + " " * 30 + "\n"
    waiting = "[rank3]:[W NCCL INFO] waiting for peer, closing channel 00/02" + " " * 30 + "\n"
    steps, waits = (size // len(step) + rng.randrange(20) for size in (before, after))
    return step * steps + failure + waiting * waits + LAUNCHER


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("expected", FAILURES)
def test_the_form_does_not_change_the_cause(expected, form, tmp_path):
    rng = random.Random(f"{expected} {form}")
    log = FORMS[form](around(FAILURES[expected], rng, 0, 0), rng)
    assert cause(log.encode(), tmp_path)[0] == expected


@pytest.mark.parametrize("seed", range(2 * len(FAILURES)))
def test_the_size_does_not_change_the_cause(seed, tmp_path):
    rng = random.Random(seed)
    expected, form = list(FAILURES)[seed % len(FAILURES)], list(FORMS)[seed % len(FORMS)]
    log = around(
        FAILURES[expected], rng, rng.randrange(4 * CHUNK, 5 * CHUNK), rng.randrange(CHUNK, 2 * CHUNK)
    )
    assert cause(FORMS[form](log, rng).encode(), tmp_path)[0] == expected


@pytest.mark.parametrize("expected", FAILURES)
def test_a_gzip_file_that_breaks_off_is_read_up_to_there(expected, tmp_path):
    rng = random.Random(expected)
    log = FAILURES[expected] + "".join(f"{rng.random()}\n" for _ in range(100))
    assert cause(gzip.compress(log.encode())[: -rng.randrange(1, 300)], tmp_path) == [expected, "log-cut"]
    assert cause(gzip.compress(log.encode()), tmp_path) == [expected]


@pytest.mark.parametrize("expected", ["gpu-out-of-memory", "disk-full", "reward-signature"])
def test_a_pasted_traceback_gives_the_same_cause(expected, tmp_path):
    log = FAILURES[expected]
    cut_above = log[random.Random(expected).randrange(log.index("output = ")) :]
    for pasted in (wrapped(log), " ".join(log.split()), cut_above):
        assert cause(pasted.encode(), tmp_path)[0] == expected, pasted

"""No secret in any input reaches a report, an error, a progress line, a snapshot or a lock."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envcheck
from envcheck.bundled import RULES
from envcheck.errors import InputError
from envcheck.report import FORMS, TextStyle, render
from envcheck.secrets import redact
from envcheck.toml import loads

# Every secret holds this mark. Tokens are put together here, so that no scanner takes them for real.
MARK = "PLANTED"
TAIL = MARK + "7Q2" * 8
SECRETS = [
    *(kind + "_" + TAIL for kind in ("hf", "ghp", "github_pat", "wandb_v1")),
    *(kind + "-" + TAIL for kind in ("glpat", "sk", "sk-proj", "xoxb")),
    "AK" + "IA" + TAIL,
    *(f"{name}={MARK}word" for name in ("HF_TOKEN", "OPENAI_KEY", "DB_PASS", "clientSecret", "--api-key")),
    f"https://ann:{MARK}word@example.invalid/simple",
    f"https://example.invalid/a-1-py3-none-any.whl?ticket={MARK}word",
    f"https://example.invalid/{TAIL}/simple",
]
ALL = " ".join(SECRETS)
COMMIT = "0a1b2c3d4e" * 4
LISTING = "trl==0.19.1\ntransformers==4.53.0\ntorch==2.6.0\n"
TARGET = {"gpu": "8xH100", "driver": "580.65.06", "python_version": "3.11", "dump": "listing.txt"}


def each(template):
    return "".join(template.replace("@@", secret) + "\n" for secret in SECRETS)


# A reader may stop at its first error, so these get one secret at a time.
BROKEN = {
    "requirements.txt": "trl==0.19.1\n@@\n",
    "includes.txt": "-r @@\n",
    "environment.yml": 'name: a\ndependencies:\n  - pip\nvariables:\n  A: "@@\n',
    "pyproject.toml": '[project]\nname = "a"\ndependencies = ["trl @@"]\n',
    "setup.py": 'from setuptools import setup\nsetup(name="a", install_requires=["trl @@"])\n',
}
INSTALLS = {
    "requirements.txt": "trl==0.19.1\n" + each("@@\n--extra-index-url @@\nvllm @ @@"),
    "install.sh": each("pip install trl>=0.1 '@@'"),
    "Dockerfile": f"FROM python:3.11\nARG HF_TOKEN={MARK}word\nRUN pip install trl>=0.1 $HF_TOKEN==\n"
    + each("RUN pip install trl>=0.1 '@@'"),
    "environment.yml": "name: a\ndependencies:\n  - python=3.11\n  - pip:\n" + each("    - 'trl @@'"),
}
LAUNCHES = {
    "trl.sh": f"export HF_TOKEN={MARK}word\ntrl grpo --model_name_or_path Qwen/Qwen2.5-7B --bf16 $HF_TOKEN "
    f"--hub_token {MARK}word --loss_type '{ALL}' --num_generations '{ALL}' {ALL}\n",
    "verl.sh": f"python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo '{ALL}' {ALL}\n",
    "unclosed.sh": f"trl grpo --run_name '{ALL}\n",
    "train.py": "from trl import GRPOConfig, GRPOTrainer\n"
    f"args = GRPOConfig(hub_token='{MARK}word', loss_type='{ALL}', no_such_option='{ALL}')\n"
    f"GRPOTrainer(model='{ALL}', args=args).train()\n",
    "broken.py": f"from trl import GRPOConfig\nGRPOConfig(run_name='{ALL}\n",
    "recipe.yaml": f"model_name_or_path: {SECRETS[0]}\nnum_generations: 7\nloss_type: '{ALL}'\n",
    "broken.yaml": f'num_generations: 8\nhub_token: "{MARK}word {ALL}\n',
    "deepspeed.json": f'{{"zero_optimization": {{"stage": "{ALL}"}}}}',
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("listing.txt").write_text(LISTING)


def shown(command, *arguments, **options):
    """All that a user or a program sees of a command, in every format."""
    try:
        result = command(*arguments, **options)
    except InputError as error:
        return str(error)
    if isinstance(result, str):
        return result
    return "\n".join([repr(result), *(render(result, form, TextStyle(verbose=True)) for form in FORMS)])


def assert_clean(text):
    assert text
    leaks = [text[max(at.start() - 70, 0) : at.end() + 30] for at in re.finditer(MARK, text, re.IGNORECASE)]
    assert not leaks, leaks[:3]


def locked(*wanted):
    lines = []
    text = shown(envcheck.lock, *wanted, out="lock", offline=True, progress=lines.append, **TARGET)
    return "\n".join([text, *lines, *(file.read_text() for file in Path().glob("lock/*"))])


@pytest.mark.parametrize("name", INSTALLS)
def test_install_files_leak_nothing(name):
    Path(name).write_text(INSTALLS[name])
    assert_clean(shown(envcheck.check, name, **TARGET))
    assert_clean(locked(name))


@pytest.mark.parametrize("name", BROKEN)
def test_unreadable_install_files_leak_nothing(name):
    for secret in SECRETS[::3]:
        Path(name).write_text(BROKEN[name].replace("@@", secret))
        assert_clean(shown(envcheck.check, name, **TARGET))
        assert_clean(locked(name))


@pytest.mark.parametrize("name", LAUNCHES)
def test_launch_files_leak_nothing(name):
    Path(name).write_text(LAUNCHES[name])
    Path("run.log").write_text("torch.OutOfMemoryError: CUDA out of memory.\n")
    assert_clean(shown(envcheck.doctor, name, **TARGET))
    assert_clean(shown(envcheck.fit, name, **TARGET))
    assert_clean(shown(envcheck.explain, "run.log", name, **TARGET))


@pytest.mark.parametrize(
    "said",
    [
        *SECRETS,
        f"{{'SWANLAB_KEY': '{MARK}word', 'DB_PASS': '{MARK}word'}}",
        f"Command '['swanlab', 'login', '-k', '{MARK}word']' returned non-zero exit status 1.",
        f"wandb login --relogin {MARK}word",
        f'os.environ["JUDGE_KEY"] = "{MARK}word"',
        f"curl -u ann:{MARK}word",
    ],
)
def test_logs_leak_nothing(said):
    Path("run.log").write_text(
        f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\nRuntimeError: {said}\n'
    )
    text = shown(envcheck.explain, "run.log", dump="listing.txt")
    assert "***" in text
    assert_clean(text)


def test_listings_and_snapshots_leak_nothing():
    Path("pasted.txt").write_text(LISTING + each("@@\nvllm @ @@\n-e @@\nNCCL_DEBUG=@@"))
    stored = json.loads(envcheck.snapshot(dump="listing.txt"))
    stored["packages"]["trl"].update(requires=[f"vllm @ {secret}" for secret in SECRETS], source=ALL)
    Path("edited.json").write_text(json.dumps({**stored, "python_error": ALL}))
    for name in ("pasted.txt", "edited.json"):
        assert_clean(shown(envcheck.snapshot, dump=name))
        assert_clean(shown(envcheck.doctor, dump=name))
        assert_clean(shown(envcheck.diff, "listing.txt", name))


def test_a_live_environment_leaks_nothing(environment, monkeypatch):
    for name in ("HF_TOKEN", "VLLM_API_KEY", "RAY_AUTH_TOKEN"):
        monkeypatch.setenv(name, MARK + "word")
    for name in ("PYTORCH_CUDA_ALLOC_CONF", "VLLM_ATTENTION_BACKEND", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, ALL)
    direct_url = json.dumps({"url": SECRETS[-2], "archive_info": {}})
    environment.add("torch", "2.6.0", *(f"absent @ {url}" for url in SECRETS[-3:]), direct_url=direct_url)
    environment.add("trl", "0.19.1")
    for module in ("torch", "trl"):
        (environment.site / f"{module}.py").write_text(f"raise RuntimeError({ALL!r})")
    assert_clean(shown(envcheck.snapshot, python=environment.python))
    assert_clean(shown(envcheck.doctor, python=environment.python))
    lines = []
    text = shown(envcheck.verify, python=environment.python, stages=["imports"], progress=lines.append)
    assert "RuntimeError: ***" in text
    assert_clean("\n".join([text, *lines]))


def test_a_rehearsal_leaks_nothing_into_its_report_or_its_log(environment):
    Path("train.py").write_text(f"print({ALL!r})\nraise ImportError({ALL!r})\n")
    report = envcheck.rehearse("train.py", python=environment.python, gpu="H100")
    assert "ImportError" in str(report)
    assert_clean(f"{report} {Path(report.log).read_text()}")


def test_arguments_and_settings_leak_nothing():
    for secret in SECRETS:
        assert_clean(shown(envcheck.doctor, secret, **TARGET))
        assert_clean(shown(envcheck.check, f"trl {secret}", **TARGET))
        assert_clean(locked("trl", secret))
    Path("envcheck.toml").write_text(f'ignore = ["{ALL}"]')
    assert_clean(shown(envcheck.doctor, **TARGET))


@pytest.mark.parametrize(
    "text",
    [
        "pad_token=eos_token max_tokens=512 tokenizers==0.21.0 google-auth==2.40.1 use_wandb=true",
        "data.prompt_key=question --input_key context_messages +key=value",
        "export HF_TOKEN=$HF_TOKEN WANDB_API_KEY=<your key>",
        "Missing key: lora_rank, in hf_hub_download with hf_transfer",
        "NoCredentialsError: Unable to locate credentials",
        f"pip install 'trl @ git+https://github.com/huggingface/trl@{COMMIT}'",
        f"git+ssh://git@gitlab.example.org/team/verl.git@{COMMIT}#egg=verl",
        f"--extra-index-url https://wheels.vllm.ai/{COMMIT} --hash=sha256:{'ab12' * 16}",
        "https://example.org/v2.7.4/flash_attn-2.7.4+cu12torch2.6cxx11abiFALSE-cp311-cp311-linux_x86_64.whl",
        "http://localhost:8000/v1, then mail ann@example.org",
    ],
)
def test_harmless_text_is_kept(text):
    assert redact(text) == text


def test_no_rule_is_mangled():
    for file in RULES.rglob("*.toml"):
        rule = loads(file.read_text(encoding="utf-8"))
        fix = rule.get("fix", {})
        parts = [rule.get("title"), rule.get("detail"), *rule.get("sources", ())]
        for text in [*parts, *(fix.values() if isinstance(fix, dict) else [fix])]:
            if isinstance(text, str):
                assert redact(text) == text, file.name


@given(st.lists(st.sampled_from([*SECRETS, "a=b", "it's", '"', "--flag", "\n", "x:"]), max_size=6))
def test_a_secret_is_hidden_whatever_stands_around_it(words):
    assert MARK not in redact(" ".join(words))

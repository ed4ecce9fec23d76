"""The manual's commands run, its links lead somewhere, and what it lists is what there is."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import envcheck as api
from tools import rule_reference

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
# These need a cluster, gigabytes or an outside host. Other tests run them; here their flags are parsed.
TOO_LARGE = re.compile(r"--ray|envcheck verify (lock|DIR)|--with flash-attn|--repair .*--out")
STACK = {"trl": "0.14.0", "vllm": "0.6.6.post1", "transformers": "4.48.2", "torch": "2.5.1"}
FILES = {
    "train.py": 'from trl import GRPOConfig\n\nconfig = GRPOConfig("out", use_vllm=True)\n',
    "train.sh": "trl grpo --model_name_or_path Qwen/Qwen2.5-0.5B --output_dir out\n",
    "zero3.yaml": "distributed_type: DEEPSPEED\nnum_processes: 7\ndeepspeed_config:\n  zero_stage: 3\n",
    "requirements.txt": "trl\n",
    "Dockerfile": "FROM python:3.11\nRUN pip install trl\n",
    **dict.fromkeys(
        ["env.txt", "pip-list.txt", "report.md", "worked.json", "fails.json"],
        "".join(f"{name}=={version}\n" for name, version in STACK.items()),
    ),
    **dict.fromkeys(["train.log", "slurm-812.out"], "torch.OutOfMemoryError: CUDA out of memory.\n"),
}
OTHER_PROGRAMS = """
pip() { cat env.txt; }
gh() { cat report.md; }
kubectl() { cat train.log; }
srun() { "${@:3}" > nodes/one.json; }
"""


def blocks(page, language):
    tokens = MarkdownIt().parse(page.read_text())
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def commands():
    for page in PAGES:
        for number, block in enumerate(blocks(page, "sh")):
            lines = [line for line in block.splitlines() if re.search(r"\benvcheck ", line)]
            marks = [pytest.mark.network] * ("envcheck lock" in block)
            if lines and "install.sh" not in block:  # that sequence has a test of its own
                yield pytest.param(lines, id=f"{page.stem}-{number}", marks=marks)


@pytest.fixture
def shell(tmp_path, environment):
    """bash in a project that has every file which the manual names, with its environment active."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for name, version in STACK.items():
        environment.add(name, version)
    environment.add("pip", "25.0")
    (tmp_path / "envs").mkdir()
    for link in ("envs/grpo", ".venv"):
        (tmp_path / link).symlink_to(environment.root)
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "VIRTUAL_ENV": str(environment.root),
        "COLUMNS": "100",
    }

    def run(line):
        line = line.replace("./dev ", "").replace("~/", "./")
        command = ["bash", "-c", OTHER_PROGRAMS + line]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("lines", list(commands()))
def test_the_commands_run(lines, shell):
    for line in lines:
        if TOO_LARGE.search(line):
            line = shlex.join([*shlex.split(line, comments=True), "--help"])
        done = shell(line)
        assert done.returncode in (0, 1), f"{line}\n{done.stderr}"
        assert done.stdout or "srun" in line, line
        assert "Traceback" not in done.stderr, f"{line}\n{done.stderr}"


@pytest.mark.network
def test_the_first_run_installs_a_stack_that_doctor_passes(tmp_path):
    (tmp_path / "requirements.txt").write_text("trl==1.20.0\ntorch==2.14.0\n")
    sequence = blocks(ROOT / "docs/first-run.md", "sh")[0].replace("3.12", f"3.{sys.version_info.minor}")
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", sequence], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1].startswith("Nothing found.")
    assert list(tmp_path.glob(".venv/lib/*/site-packages/trl-1.20.0.dist-info"))


def test_the_teams_settings_name_the_machine_and_the_scripts(shell, tmp_path):
    [settings] = blocks(ROOT / "docs/guides/teams.md", "toml")
    (tmp_path / "envcheck.toml").write_text(settings.replace("grpo.py", "train.py"))
    said = shell("envcheck check .").stdout
    assert "Read train.sh as TRL" in said and "no-gpu" not in said


def test_the_readme_shows_a_real_report(shell):
    [block] = blocks(ROOT / "README.md", "console")
    command, _, report = block.removeprefix("$ ").partition("\n")
    assert report in shell(f"{command} --from env.txt").stdout


def test_the_python_example_runs(shell, tmp_path):
    [example] = blocks(ROOT / "docs/api.md", "python")
    (tmp_path / "example.py").write_text(example)
    done = shell("python example.py")
    assert "vLLM 0.6.6.post1" in done.stdout, done.stderr


def test_the_guide_to_own_rules_explains_its_log(shell, tmp_path):
    settings, rule = blocks(ROOT / "docs/guides/own-rules.md", "toml")
    (tmp_path / "envcheck.toml").write_text(settings)
    folder = tmp_path / "infra/envcheck-rules"
    folder.mkdir(parents=True)
    (folder / "reward-service-down.toml").write_text(rule)
    done = shell("echo 'RuntimeError: RewardClient: no answer from judge-1' | envcheck explain -")
    assert "The reward service at judge-1 does not answer" in done.stdout, done.stderr


def test_the_rule_language_example_fires(shell, tmp_path):
    [rule] = blocks(ROOT / "docs/reference/rule-language.md", "toml")
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/spare-gpu.toml").write_text(rule)
    done = shell("envcheck doctor train.py --from env.txt --rules ours")
    assert "[spare-gpu]" in done.stdout, done.stderr


@pytest.mark.parametrize("command", [name for name in api.__all__ if name.islower()])
def test_the_manual_names_each_flag(command, shell):
    flag = re.compile(r"--[a-z][a-z-]+")
    offered = set(flag.findall(shell(f"envcheck {command} --help").stdout))
    documented = {found for page in MANUAL for found in flag.findall(page.read_text())}
    assert offered
    assert offered - documented == set()


def test_completion_offers_commands_and_rule_ids(shell):
    [setup] = blocks(ROOT / "docs/reference/command-line.md", "bash")

    def offered(*words):
        state = f"COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}"
        return shell(
            f'{setup}{state}; _envcheck_completion envcheck; echo "${{COMPREPLY[@]}}"'
        ).stdout.split()

    assert offered("envcheck", "d") == ["diff", "doctor"]
    assert offered("envcheck", "doctor", "--ignore", "vllm-device-m") == ["vllm-device-mismatch"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    inline = (child for token in MarkdownIt().parse(page.read_text()) for child in token.children or ())
    for link in [child.attrs["href"] for child in inline if child.type == "link_open"]:
        if not link.startswith("https://"):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings], link


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in MANUAL if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("name", [name for name in api.__all__ if name.islower()])
def test_the_api_page_names_each_keyword(name):
    page = (ROOT / "docs/api.md").read_text()
    own, shared = re.search(rf"^\| \[`{name}\(.*?\|(.*)\|(.*)\|$", page, re.MULTILINE).groups()
    own += "".join(
        re.search(rf"^\| {group} \|(.*)", page, re.MULTILINE)[1] for group in re.findall(r"\w+", shared)
    )
    parameters = inspect.signature(getattr(api, name)).parameters.values()
    assert set(re.findall(r"`(\w+)`", own)) == {
        one.name for one in parameters if one.kind == one.KEYWORD_ONLY
    }


def test_the_rule_reference_is_that_of_the_rules():
    assert rule_reference.PAGE.read_text() == rule_reference.page_text(), (
        "run ./dev python -m tools.rule_reference"
    )

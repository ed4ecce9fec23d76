"""What users stored with envcheck 0.1.0 opens whole in every later release.

That release wrote or accepted each file in stored/. Never edit or regenerate one: if a test here fails,
the reader needs a migration. A new format gets a new file beside the old.
"""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
SNAPSHOT, RULES = STORED / "snapshot.json", STORED / "rules"
RULE = "acme-rewards-hang"
# The snapshot lists few packages, and finding a release of each missing one takes seconds.
QUICK = ("--ignore", "import-missing-package", "--ignore", "unmet-requirement")
MACHINE = ("--gpu", "8xA100-80GB", "--driver", "535.104.05", "--python-version", "3.12")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """One cache for the module, since parsing the rules anew is most of each command's time."""
    monkeypatch.setenv("ENVCHECK_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "stored-files-cache"))


def assert_holds(now, stored, where="snapshot"):
    """A later release may add keys, but every stored value must still be there."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(stored, list):
        for one_now, one_stored in zip(now, stored, strict=True):
            assert_holds(one_now, one_stored, where)
    else:
        assert now == stored, where


def severities(done):
    return {finding["id"]: finding["severity"] for finding in done.json["findings"]}


def test_a_snapshot_keeps_every_value(envcheck):
    stored = json.loads(SNAPSHOT.read_text())
    del stored["envcheck_snapshot"]
    assert_holds(envcheck("snapshot", "--from", SNAPSHOT).json, stored)


def test_a_snapshot_is_diagnosed_from_what_it_holds(envcheck):
    done = envcheck("doctor", "--from", SNAPSHOT, "--format", "json", *QUICK)
    found = done.finding("extension-other-torch")
    assert "2.7.0+cu126" in found["title"]
    assert "flash_attn_2_cuda.so" in found["detail"]


@pytest.fixture
def lock(tmp_path):
    return shutil.copytree(STORED / "lock", tmp_path / "lock")


def test_a_lock_folder_gives_its_pins_and_target(envcheck, lock):
    changes = envcheck("diff", lock, SNAPSHOT, "--format", "json").json["changes"]
    before = {change["name"]: change["before"] for change in changes}
    assert_holds(before, {"six": "1.16.0", "idna": "3.7", "gpu": "8xA100", "driver": "535.104.05"}, "lock")


def lock_again(envcheck, lock):
    machine = (*MACHINE, "--glibc", "2.35", "--arch", "x86_64")
    return envcheck("lock", "trl-vllm", "--offline", "--out", lock, "--from", SNAPSHOT, *machine)


def test_a_lock_folder_can_be_locked_again(envcheck, lock):
    done = lock_again(envcheck, lock)
    assert done.code == 0, done.err
    assert "\nvllm==" in (lock / "requirements.txt").read_text()


@pytest.mark.parametrize("name", ["requirements.txt", "Dockerfile", "verify.py"])
def test_a_lock_folder_still_tells_which_file_was_edited(name, envcheck, lock):
    edited = (lock / name).read_text() + "# mine\n"
    (lock / name).write_text(edited)
    done = lock_again(envcheck, lock)
    assert done.code == 2
    assert f"{name} was edited" in done.err
    assert (lock / name).read_text() == edited


def test_verify_takes_a_lock_folder_as_far_as_its_install(envcheck, lock, tmp_path):
    done = envcheck("verify", lock, "--format", "json", UV_OFFLINE=1, UV_CACHE_DIR=tmp_path / "empty")
    assert "Python 3.11" in done.err
    assert [(stage["name"], stage["status"]) for stage in done.json["stages"]] == [("install", "failed")]


@pytest.fixture
def doctor(envcheck, tmp_path):
    """Judge a run on the stored snapshot by the stored rules."""

    def run(*flags, generations=16, use_vllm=True, also=()):
        snapshot = json.loads(SNAPSHOT.read_text())
        snapshot["packages"] |= {name: {"name": name, "version": "1.0"} for name in also}
        (tmp_path / "train.py").write_text(
            f"from trl import GRPOConfig\nGRPOConfig(use_vllm={use_vllm}, num_generations={generations})\n"
        )
        arguments = ("train.py", "--from", "-", "--rules", RULES, "--format", "json", *QUICK, *flags)
        return envcheck("doctor", *arguments, stdin=json.dumps(snapshot))

    return run


def test_an_own_rule_gives_its_whole_finding(doctor):
    expected = {
        "severity": "error",
        "title": "acme-rewards 1.4.0 hangs on 2 GPUs",
        "detail": "With TRL 0.19.1 on driver 570.86.15, its {reward} queue never drains.",
        "evidence": "run",
        "sources": ["https://example.org/acme-rewards/issues/7"],
        "location": {"file": "train.py", "line": 2},
    }
    found = doctor().finding(RULE)
    assert_holds(found, expected, RULE)
    # The snapshot's acme-rewards is a checkout, which a plan does not replace.
    assert found["fix"] == "Generate fewer than 16 completions for each prompt."


@pytest.mark.parametrize("settings", [{"generations": 8}, {"use_vllm": False}], ids=str)
def test_an_own_rule_is_a_note_for_a_run_that_does_not_use_the_feature(settings, doctor):
    assert severities(doctor(**settings))[RULE] == "note"


@pytest.mark.parametrize(
    "flags",
    [("--driver", "580.65.06"), ("--gpu", "1xA100-80GB"), ("--gpu", "2xT4"), ("--python-version", "3.9")],
    ids=" ".join,
)
def test_an_own_rule_is_silent_outside_its_conditions(flags, doctor):
    assert RULE not in severities(doctor(*flags))


def test_an_own_rule_gives_way_to_another(doctor):
    done = doctor(also=["acme-legacy"])
    assert RULE not in severities(done)
    assert "uninstall acme-legacy" in done.finding("acme-legacy-installed")["fix"]


def test_an_own_rule_explains_its_log(envcheck):
    log = "AcmeQueueError: 12 rewards still pending\n"
    done = envcheck("explain", "-", "--from", SNAPSHOT, "--rules", RULES, "--format", "json", stdin=log)
    assert severities(done) == {RULE: "error"}


def test_an_own_rule_shows_its_summary_and_every_fix(envcheck):
    shown = envcheck("rules", "show", RULE, "--rules", RULES).out
    assert "acme-rewards before 2.0 hangs when vLLM generates large groups" in shown
    assert "acme-rewards>=2.0" in shown and "Generate fewer than 16 completions for each prompt." in shown


def test_a_settings_file_ignores_rules_and_adds_its_own(envcheck, tmp_path):
    listing = "pyarrow==26.0.0\nnumpy==1.26.4\nacme-legacy==1.0\nacme-rewards==1.4.0\ntrl==0.19.1\n"

    def found():
        return severities(envcheck("doctor", "--from", "-", "--format", "json", stdin=listing))

    without = found()
    shutil.copy(STORED / "envcheck.toml", tmp_path)
    shutil.copytree(RULES, tmp_path / "rules")
    with_settings = found()
    assert without.keys() - with_settings.keys() == {"pyarrow-needs-numpy2"}
    assert with_settings.keys() - without.keys() == {"acme-legacy-installed"}

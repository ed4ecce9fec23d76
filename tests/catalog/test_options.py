from dataclasses import replace

import pytest

from envcheck.catalog.options import option
from envcheck.catalog.vocabulary import _installed, possible_releases, vocabulary
from envcheck.records.facts import Facts, Package, Site
from envcheck.records.run import Run, Setting

ROLLOUT = "actor_rollout_ref.rollout"


def trl(version, *given, whole=True):
    run = Run("trl", "GRPOConfig", options={each.name: each for each in given}, options_whole=whole)
    packages = {"trl": Package("trl", version), "transformers": Package("transformers", "4.57.1")}
    return Facts(packages, run=run)


def verl(**given):
    options = {key.replace("__", "."): Setting(key, value, via="override") for key, value in given.items()}
    run = Run("verl", "ppo_trainer", options=options, options_whole=True)
    return Facts({"verl": Package("verl", "0.5.0")}, run=run)


@pytest.mark.parametrize(("version", "beta"), [("0.17.0", 0.04), ("0.19.0", 0.0)])
def test_a_default_is_the_installed_releases(version, beta):
    assert option(trl(version), "beta").value == beta


@pytest.mark.parametrize("facts", [trl("0.19.0.dev0"), trl("99.0"), trl(None), trl("0.18.0", whole=False)])
def test_a_default_is_unknown_if_the_release_or_the_options_are(facts):
    assert option(facts, "beta") is None


def test_a_development_build_lies_between_two_releases():
    assert possible_releases("trl", "0.18.0.dev0") == ("0.17.0", "0.18.0")
    assert option(trl("0.18.0.dev0"), "num_generations").value == 8
    assert vocabulary(trl("0.18.0.dev0"), "trl", "GRPOConfig").has("vllm_mode") is None


def test_argparse_takes_the_start_of_a_flag_and_its_negation():
    facts = trl("0.19.1", Setting("num_gen", 4, via="flag"), Setting("no_shuffle_dataset", True, via="flag"))
    assert (option(facts, "num_generations").value, option(facts, "shuffle_dataset").value) == (4, False)


def test_a_reference_follows_an_override_and_a_cycle_is_unknown():
    assert option(verl(data__max_prompt_length=77), f"{ROLLOUT}.prompt_length").value == 77
    cycle = verl(data__max_prompt_length=f"${{{ROLLOUT}.prompt_length}}")
    assert not option(cycle, f"{ROLLOUT}.prompt_length").known


def test_a_checkouts_own_files_outrank_its_version(tmp_path):
    (tmp_path / "trl/trainer").mkdir(parents=True)
    (tmp_path / "trl/__init__.py").touch()
    (tmp_path / "trl/trainer/grpo_config.py").write_text("class GRPOConfig:\n    beta: float = 0.5")
    facts = replace(trl("0.19.0"), site=Site("python", (str(tmp_path),), {}))
    edited = replace(facts, packages={**facts.packages, "trl": Package("trl", "0.19.0", origin="editable")})
    assert (option(facts, "beta").value, option(edited, "beta").value) == (0.0, 0.5)


def test_a_checkouts_options_are_kept_between_runs_until_its_files_change(tmp_path, monkeypatch):
    config = tmp_path / "verl/trainer/config/ppo_trainer.yaml"
    config.parent.mkdir(parents=True)
    (tmp_path / "verl/__init__.py").touch()
    config.write_text("trainer:\n  name: 2026-01-01")
    facts = replace(
        verl(),
        packages={"verl": Package("verl", "0.5.0", origin="editable")},
        site=Site("python", (str(tmp_path),), {}),
    )

    def in_a_new_process():
        _installed.cache_clear()
        return vocabulary(facts, "verl", "ppo_trainer").options["trainer.name"]["default"]

    assert in_a_new_process() == "2026-01-01"
    with monkeypatch.context() as patch:
        patch.delattr("envcheck.interfaces.options.packages.read_options")
        assert in_a_new_process() == "2026-01-01"
    config.write_text("trainer:\n  name: edited")
    assert in_a_new_process() == "edited"

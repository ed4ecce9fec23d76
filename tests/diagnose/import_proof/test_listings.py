"""The proof on excerpts of listings, which it answers from the shipped index."""

from dataclasses import replace

import pytest
from packaging.version import Version

from envcheck.catalog import index, names
from envcheck.catalog.providers import distribution
from envcheck.diagnose import diagnose
from envcheck.diagnose.import_proof.neighbours import around
from envcheck.interfaces.python.scope import COVERED
from envcheck.records.facts import Facts, Model, Package
from envcheck.records.run import Run, Setting

WITH_VLLM = {"vllm": Setting("vllm", True)}
WITH_ZERO = {"zero_stage": Setting("zero_stage", 3)}


def listing(pins, run=None, model=None):
    packages = {name: Package(name, version) for name, version in (pin.split("==") for pin in pins.split())}
    return Facts(packages=packages, run=run, model=model)


SWIFT = Run("swift", settings={"grpo": Setting("rlhf_type", True)})
UNSLOTH = Run("trl", settings={"unsloth": Setting("unsloth", True)})


@pytest.mark.parametrize(
    ("pins", "run", "giver", "works", "fails", "title"),
    [
        (
            "ms-swift==3.2.1",
            SWIFT,
            "trl",
            "0.16.0",
            "0.15.2",
            "error: ms-swift 3.2.1 imports trl.extras.profiling",
        ),
        ("ms-swift==4.3.2", SWIFT, "torch", "2.14.0", "2.16.0", "error: ms-swift 4.3.2 uses script"),
        ("ms-swift==4.3.2", None, "torch", "2.14.0", "2.16.0", "warning: ms-swift 4.3.2 uses script"),
        (
            "unsloth==2025.3.19",
            UNSLOTH,
            "unsloth-zoo",
            "2025.3.17",
            "2025.2.7",
            "error: unsloth 2025.3.19 imports",
        ),
        (
            "unsloth==2025.3.19",
            UNSLOTH,
            "transformers",
            "4.50.3",
            "5.0.0",
            "warning: unsloth 2025.3.19 imports",
        ),
    ],
)
def test_what_is_built_on_trl_has_its_own_imports_followed(titles, pins, run, giver, works, fails, title):
    assert titles(listing(f"{pins} {giver}=={works}", run)) == []
    [found] = titles(listing(f"{pins} {giver}=={fails}", run))
    assert found.startswith(title)


@pytest.mark.parametrize("run", [Run("trl"), Run("swift", settings={"grpo": Setting("rlhf_type", False)})])
def test_a_run_that_does_without_them_is_not_held_to_their_imports(titles, run):
    pins = "ms-swift==4.3.2 torch==2.16.0 unsloth==2025.3.19 unsloth-zoo==2025.2.7"
    assert titles(listing(pins, run)) == []


def test_sglangs_own_imports_are_followed_if_verl_rolls_out_with_it(titles):
    def with_rollout(name, transformers):
        option = "actor_rollout_ref.rollout.name"
        run = Run("verl", "ppo_trainer", options={option: Setting(option, name)})
        found = titles(listing(f"verl==0.7.0 sglang==0.5.6 transformers=={transformers}", run))
        return [title for title in found if "sglang" in title]

    assert with_rollout("sglang", "4.57.1") == with_rollout("vllm", "4.46.3") == []
    assert with_rollout("sglang", "4.46.3")[0].startswith("error: sglang 0.5.6 imports")


@pytest.mark.parametrize(
    ("taker", "giver", "works", "fails", "name"),
    [
        ("verl==0.7.0", "trl", "0.28.0", "0.29.0", "AutoModelForCausalLMWithValueHead"),
        ("verl==0.6.1", "vllm", "0.11.0", "0.13.0", "vllm.lora.models"),
        ("verl==0.4.1", "transformers", "4.52.4", "5.0.0", "AutoModelForVision2Seq"),
        ("openrlhf==0.5.9", "vllm", "0.7.2", "0.11.0", "vllm.worker.worker"),
        ("trl==0.24.0", "vllm", "0.10.2", "0.12.0", "GuidedDecodingParams"),
        ("trl==0.16.0 deepspeed==0.14.0", "torch", "2.2.2", "2.4.0", "deepspeed 0.14.0 imports"),
        ("trl==0.15.2", "transformers", "4.51.3", "4.52.4", "_get_train_sampler"),
    ],
)
def test_a_pair_is_an_error_only_once_the_name_has_changed(titles, taker, giver, works, fails, name):
    run = Run(framework=taker.partition("=")[0], settings=WITH_VLLM | WITH_ZERO)
    assert not any("error" in each for each in titles(listing(f"{taker} {giver}=={works}", run)))
    assert any(
        each.startswith("error") and name in each
        for each in titles(listing(f"{taker} {giver}=={fails}", run))
    )


def test_the_fix_names_the_nearest_release_that_works(proofs):
    [finding] = diagnose(listing("trl==0.24.0 vllm==0.12.0"), proofs).findings
    assert "trl==0.27.0" in finding.fix


@pytest.mark.parametrize(("kind", "fails"), [("qwen2", False), ("qwen2_vl", True)])
def test_vllms_module_for_a_model_counts_only_with_that_model(titles, kind, fails):
    facts = listing("vllm==0.6.3 transformers==5.0.0", Run(settings=WITH_VLLM), Model("m", kind))
    assert bool(titles(facts)) is fails


def test_a_development_build_gets_a_warning_only_if_the_releases_around_it_agree(proofs):
    report = diagnose(listing("trl==0.16.0.dev0 transformers==4.52.4"), proofs)
    assert [(each.id, each.severity) for each in report.findings] == [("call-mismatch", "warning")]
    assert "no release" in report.findings[0].detail
    assert any("trl 0.16.0.dev0" in each.needs for each in report.unchecked)
    assert (
        diagnose(listing("verl==0.8.0.dev0 trl==0.29.0"), proofs).findings == ()
    )  # mended on the way to 0.8


@pytest.mark.parametrize(
    ("name", "version", "edges"),
    [
        ("trl", "0.16.0.dev0", ["0.15.0", "0.16.0"]),
        ("trl", "0.15.2", ["0.15.0", "0.16.0"]),
        ("verl", "0.5.0.dev0", ["0.5.0", "0.6.0"]),
        ("verl", "0.8.0.dev0", ["0.7.0", "0.8.0"]),
        ("vllm", "0.1.dev1", []),
        ("trl", "99.0.dev0", []),
    ],
)
def test_a_checkout_lies_between_the_first_releases_of_two_minors(name, version, edges):
    releases = around(name, Version(version))
    assert releases[:1] + releases[-1:] == edges


def test_a_release_newer_than_the_index_is_unchecked_not_fine(proofs):
    report = diagnose(listing("trl==0.24.0 transformers==99.0.0"), proofs)
    assert report.findings == ()
    assert any("transformers 99.0.0" in each.needs for each in report.unchecked)


@pytest.mark.parametrize("name", sorted(map(distribution, COVERED)))
def test_each_package_that_the_proof_reads_is_indexed_to_its_newest_release(name):
    versions = names.versions(name)
    assert len(versions) > 5
    assert names.source(name, versions[-1]).fingerprint
    assert all(Version(each.version) <= Version(versions[-1]) for each in index.releases(name))


@pytest.mark.parametrize(
    ("framework", "severity"),
    [
        ("trl==0.26.2", "error"),
        ("trl==1.0.0", "warning"),
        ("trl==1.20.0", "error"),
        ("trl==1.0.0 verl==0.8.0", "error"),
    ],
)
def test_a_name_that_trl_puts_back_as_it_loads_is_only_a_warning(titles, framework, severity):
    found = titles(listing(f"{framework} peft==0.17.1 transformers==5.2.0"))
    assert f"{severity}: peft 0.17.1 imports HybridCache, which transformers 5.2.0 does not have" in found


@pytest.mark.parametrize(
    ("version", "order", "reported"),
    [
        ("2025.11.4", "unsloth trl", True),
        ("2025.11.6", "unsloth trl", False),
        ("2025.11.6", "trl unsloth", True),
    ],
)
def test_a_name_that_unsloth_puts_back_before_trl_loads_is_no_fault(titles, version, order, reported):
    script = "".join(f"import {name}\n" for name in order.split())
    run = Run("trl", settings={"unsloth": Setting("unsloth", True)}, scripts={"train.py": script})
    found = titles(listing(f"trl==0.24.0 vllm==0.12.0 unsloth=={version}", run))
    assert any("GuidedDecodingParams" in each for each in found) == reported


@pytest.mark.parametrize(("version", "fails"), [("0.11.2", False), ("0.12.0", True)])
def test_a_script_is_followed_into_a_module_that_it_imports_from_its_parent(titles, version, fails):
    script = "from vllm.distributed import parallel_state as s\ndef f(): s.get_tensor_model_parallel_group()"
    facts = replace(listing(f"vllm=={version}"), run=Run(scripts={"train.py": script}))
    assert any("get_tensor_model_parallel_group" in title for title in titles(facts)) == fails

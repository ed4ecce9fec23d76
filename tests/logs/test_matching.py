"""How the facts choose among the rules that a log fits."""

from envcheck.catalog.rules import bundled_rules, rule_from
from envcheck.records.facts import Gpu, Machine

ERROR = "RuntimeError: the flux is reversed"


def rule(name, **table):
    fix = [{"install": [f"{package}>=0.9"]} for package in table.get("when", {}) if "." not in package]
    base = {
        "summary": f"Some {name}",
        "title": name,
        "detail": "It fails.",
        "log": ["flux is reversed"],
        "fix": fix,
    }
    return rule_from(name, "own", base | table)


OLD_VLLM = rule("old-vllm", when={"vllm": "<0.9"}, detail="vLLM {vllm} reverses it. It has {gpu.count} GPUs.")
OLD_TRL = rule("old-trl", when={"trl": "<0.9"})


def test_the_rule_that_holds_beats_one_whose_facts_are_unknown(explained):
    [found] = explained(ERROR, "trl==0.8.6", [OLD_VLLM, OLD_TRL])
    assert (found.id, found.severity) == ("old-trl", "error")
    assert found.fix.startswith('pip install "trl==0.9.')


def test_unknown_facts_give_a_warning_that_invents_no_version(explained):
    [found] = explained(ERROR, "trl==0.20.0", [OLD_VLLM, OLD_TRL])
    assert (found.id, found.title, found.fix) == ("old-vllm", "Some old-vllm", 'pip install "vllm>=0.9"')
    assert found.detail == "vLLM reverses it. This is read from the log alone, for want of the vllm version."


def test_rules_that_cannot_be_told_apart_are_all_named(explained):
    assert [each.severity for each in explained(ERROR, "", [OLD_VLLM, OLD_TRL])] == ["warning", "note"]


def test_a_rule_that_the_facts_refute_is_not_the_cause(explained):
    [found] = explained(ERROR, "vllm==0.10.0", [OLD_VLLM])
    assert (found.id, found.severity) == ("unknown-error", "note")
    assert "old-vllm" in found.detail


def test_the_log_shows_that_the_feature_is_used(explained):
    [found] = explained(
        ERROR, "trl==0.8.6", [rule("lora", when={"trl": "<0.9"}, uses={"run": {"lora": True}})]
    )
    assert (found.severity, found.detail) == ("error", "It fails.")


def test_a_banner_in_the_log_outranks_the_listing(explained):
    log = (
        "INFO 01-30 10:00:00 llm_engine.py:234] Initializing an LLM engine (v0.6.6.post1) with "
        f"config\n{ERROR}"
    )
    assert explained(log, "vllm==0.10.0", [OLD_VLLM])[0].detail.startswith("vLLM 0.6.6.post1 reverses it")


def test_one_message_has_another_cause_on_another_gpu(explained):
    def on(name):
        machine = Machine(vendor="nvidia", gpus=(Gpu(name),))
        packages = "torch==2.2.0 nvidia-cublas-cu12==12.1.3.1"
        return explained("Floating point exception (core dumped)", packages, machine=machine)[0].id

    assert (on("NVIDIA H20"), on("NVIDIA A100")) == ("h20-old-cublas", "native-crash")


def test_a_proof_about_another_name_does_not_take_the_blame(traceback, explained):
    packages = "deepspeed==0.14.3 numpy==2.0.0 trl==0.29.0"
    assert "BUFSIZE" in explained("ImportError: cannot import name 'BUFSIZE' from 'numpy'", packages)[0].title
    [found] = explained(traceback("ImportError: cannot import name 'PPOv3' from 'trl'"), packages)
    assert found.title == "trl 0.29.0 has no PPOv3"


def test_a_warning_before_an_unknown_error_counts_if_the_facts_have_that_fault(traceback, explained):
    log = "UserWarning: the flux is reversed\n" + traceback("ValueError: odd")
    assert [each.id for each in explained(log, "trl==0.8.6", [OLD_TRL])] == ["old-trl", "unknown-error"]
    assert [each.id for each in explained(log, "", [OLD_TRL])] == ["unknown-error"]


def test_a_fault_in_the_package_that_raised_an_unknown_error_is_offered(traceback, explained):
    inside = traceback("ValueError: odd", "train.py:<module>", "trl/trainer/utils.py:pad")
    assert [each.severity for each in explained(inside, "trl==0.8.6", [OLD_TRL])] == ["warning", "note"]
    assert [each.id for each in explained(traceback("ValueError: odd"), "trl==0.8.6", [OLD_TRL])] == [
        "unknown-error"
    ]


def test_no_rule_is_worded_with_a_hole_when_nothing_is_known(explained):
    for each in bundled_rules():
        if each.log and not each.only_in_logs:
            found = explained(ERROR, "", [type(each)(**{**vars(each), "log": ("flux",)})])[0]
            assert found.fix
            assert "(unknown)" not in f"{found.title} {found.detail} {found.fix}", each.id


def test_a_sure_fault_is_offered_for_a_wrapper_whose_inner_error_was_cut_off(traceback, explained):
    log = traceback("ModuleNotFoundError: Could not import module 'Trainer'.", "transformers/utils/a.py:f")
    assert [each.id for each in explained(log, "trl==0.8.6", [OLD_TRL])] == ["old-trl", "unknown-error"]


def test_a_missing_submodule_is_laid_to_the_package_that_imports_it(traceback, explained):
    log = traceback("ModuleNotFoundError: No module named 'triton.ops'", "train.py:<module>")
    assert explained(log, "bitsandbytes==0.44.1 triton==3.2.0")[0].title.startswith("bitsandbytes 0.44.1")
    other = log.replace("triton.ops", "triton.common")
    assert explained(other, "bitsandbytes==0.44.1 triton==3.2.0")[0].id == "name-not-found"


def test_the_compilers_errors_are_failures_though_not_named_as_such(explained):
    log = "torch._inductor.exc.TritonMissing: Cannot find a working triton installation."
    assert explained(log, rules=[])[0].id == "unknown-error"

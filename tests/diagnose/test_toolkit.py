from dataclasses import replace

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.diagnose.checks import toolkit
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts, Gpu, Machine, Package
from envcheck.records.run import Run, Setting

LISTED = Facts({"deepspeed": Package("deepspeed", "0.16.8")}, machine=Machine(vendor="nvidia"))
PROBED = replace(LISTED, variables_whole=True)


def outcomes(facts):
    return [type(outcome) for outcome in toolkit.missing(facts)]


def test_only_a_probe_proves_that_there_is_no_toolkit():
    assert (outcomes(LISTED), outcomes(PROBED)) == ([Unknown], [Fault])


def test_a_script_that_names_a_toolkit_is_believed():
    run = Run(variables={"CUDA_HOME": Setting("CUDA_HOME", "/opt/cuda")})
    assert outcomes(replace(PROBED, run=run)) == []


def test_a_missing_toolkit_is_reported_for_the_sampler_that_vllm_compiles():
    rules = [rule for rule in bundled_rules() if rule.id == "flashinfer-sampler-no-toolkit"]
    machine = Machine(vendor="nvidia", gpus=(Gpu("H100", capability="9.0"),))
    facts = Facts({"vllm": Package("vllm", "0.25.1")}, machine=machine, variables_whole=True)
    assert [finding.severity for finding in diagnose(facts, rules).findings] == ["warning"]
    assert not diagnose(replace(facts, variables={"VLLM_USE_FLASHINFER_SAMPLER": "0"}), rules).findings

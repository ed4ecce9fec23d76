"""The proofs alone, with no other rule loaded, on wheels from the package index."""

import subprocess
import sys

import pytest
from uv import find_uv_bin

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.probe import probe

pytestmark = pytest.mark.network


def install(python, *requirements):
    command = [find_uv_bin(), "pip", "install", "-q", "--python", python, "--exclude-newer=2026-12-21"]
    subprocess.run([*command, *requirements], check=True)


def report(python):
    proofs = [rule for rule in bundled_rules() if rule.family in ("binary", "imports")]
    assert {rule.evidence for rule in proofs} == {"proof"}
    return diagnose(probe(python), proofs)


def findings(python):
    return {finding.title: finding for finding in report(python).findings}


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="torchvision 0.20.1 has no wheel for this Python")
def test_a_healthy_stack_gives_nothing_and_each_wrong_wheel_is_caught(environment):
    python = environment.python
    install(python, "torch==2.5.1", "torchvision==0.20.1", "trl==0.14.0", "transformers==4.48.2")
    assert findings(python) == {}

    install(python, "--no-deps", "torchvision==0.23.0", "vllm==0.8.5")
    linked = [each for each in findings(python).values() if each.id == "extension-other-torch"]
    assert sorted((each.title.split()[0], each.severity) for each in linked) == [
        ("torchvision", "error"),
        ("vllm", "error"),
    ]
    assert all("undefined symbol" in each.detail for each in linked)
    assert any(each.fix.endswith("# moves torchvision to 0.20.1") for each in linked)

    [plan] = report(python).plans
    install(python, *plan.install)
    assert findings(python) == {}


def test_a_trl_is_caught_against_a_transformers_that_lacks_a_name(environment):
    python = environment.python
    install(python, "--no-deps", "trl==0.24.0", "transformers==4.46.3")
    [finding] = [each for each in findings(python).values() if each.id == "import-missing-name"]
    assert finding.severity == "error"
    assert finding.title.startswith("trl 0.24.0 imports ")
    assert finding.title.endswith("which transformers 4.46.3 does not have")

"""A fix is in the right package, and within what the framework requires."""

import re

import pytest

from envcheck.catalog.declared import declared
from envcheck.catalog.index import releases
from envcheck.records.facts import Facts, Package
from envcheck.versions import canonical, within

CHECK = "transformers/utils/versions.py:_compare_versions"


def refusal(spec):
    return f"ImportError: {spec} is required for a normal functioning of this module, but found another."


def test_a_version_check_is_blamed_on_the_package_that_asked_for_it(traceback, explained):
    log = traceback(refusal("trl>=0.8.6,<=0.9.6"), "llamafactory/train/ppo/trainer.py:__init__", CHECK)
    found = explained(log, "llamafactory==0.9.5 trl==0.24.0 transformers==5.6.0")[0]
    assert found.title.startswith("llamafactory 0.9.5 refuses trl 0.24.0")
    assert "llamafactory/train/ppo/trainer.py:12" in found.detail
    assert '"llamafactory==0.9.3"' in found.fix
    assert "llamafactory 0.9.5 requires trl" in found.fix


def test_a_release_past_the_index_is_not_sent_below_what_the_last_one_needed(traceback, explained):
    fix = explained(traceback(refusal("transformers<4.40"), "train.py:<module>", CHECK), "trl==99.0")[0].fix
    assert "trl 99.0 requires transformers>=" in fix


def test_torch_is_not_blamed_for_a_look_up_that_it_only_passed_on(traceback, explained):
    error = "AttributeError: 'AutoModelForCausalLMWithValueHead' object has no attribute 'warnings_issued'"
    log = traceback(error, "trl/trainer/grpo_trainer.py:__init__", "torch/nn/modules/module.py:__getattr__")
    assert "torch" not in explained(log, "trl==0.16.0 torch==2.7.0")[0].fix


@pytest.mark.parametrize("installed", ["", " transformers==4.51.3"])
@pytest.mark.parametrize("wanted", ["<4.40", "<4.50", ">=4.52", ">=5.0"])
@pytest.mark.parametrize("framework", ["trl==0.19.1", "ms-swift==3.5.0", "llamafactory==0.9.3"])
def test_no_fix_leaves_the_frameworks_requirement_unmet(framework, wanted, installed, traceback, explained):
    log = traceback(refusal(f"transformers{wanted}"), "train.py:<module>", CHECK)
    fix = explained(log, framework + installed)[0].fix
    asked = dict(re.findall(r'"([\w-]+)([<>=!][^"]+)"', fix))
    if "transformers" not in asked:
        assert "requires transformers" in fix
        return
    name, version = framework.split("==")
    after = Package(name, asked.get(name, version).removeprefix("=="))
    limits = [
        str(each.specifier) for each in declared(after, Facts()) if canonical(each.name) == "transformers"
    ]
    picked = [
        each.version for each in releases("transformers") if within(each.version, asked["transformers"])
    ]
    assert picked
    assert all(within(each, limit) and within(each, wanted) for each in picked for limit in limits), fix

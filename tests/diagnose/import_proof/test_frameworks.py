"""The readers of source and of options agree with the table of frameworks."""

from dataclasses import replace

from envcheck.catalog.frameworks import Framework, framework_named, frameworks
from envcheck.diagnose.import_proof import starts
from envcheck.interfaces.files import Folder
from envcheck.interfaces.options.packages import READERS, read_options
from envcheck.interfaces.python import scope
from envcheck.records.run import Run

BROKEN_TRL = {"trl/__init__.py": "from vllm import Gone\nclass GRPOTrainer: ...", "vllm/__init__.py": ""}


def test_the_frameworks_with_an_entry_point_are_those_whose_source_is_read():
    assert {framework_named(name).import_name for name in starts.TRAINERS} == set(scope.FRAMEWORKS)


def test_a_framework_that_is_built_on_trl_is_followed_from_its_own_modules():
    for name in starts.BUILT_ON_TRL:
        assert framework_named(name).built_on == "trl"
        assert framework_named(name).import_name in scope.FOLLOWED


def test_each_reader_of_options_is_for_a_known_framework_or_its_libraries():
    assert set(READERS) - {each.distribution for each in frameworks()} == {"transformers", "vllm", "sglang"}


def test_a_framework_with_no_reader_is_not_given_trls_options(tmp_path):
    (tmp_path / "trl/trainer").mkdir(parents=True)
    (tmp_path / "trl/trainer/grpo_config.py").write_text("class GRPOConfig:\n    beta: float = 0.0")
    assert "GRPOConfig" in read_options(Folder(tmp_path), "trl")
    assert read_options(Folder(tmp_path), "llamafactory") == {}


def test_a_framework_with_no_entry_point_is_walked_as_trl_only_if_built_on_it(installed, titles, monkeypatch):
    def run_with(framework):
        monkeypatch.setattr(starts, "framework_named", lambda name: framework)
        return titles(replace(installed(BROKEN_TRL), run=Run(framework.name)))

    apart = Framework("apart", "Apart", "apart", "apart")
    assert run_with(apart) == []
    assert run_with(replace(apart, name="above", built_on="trl")) == [
        "warning: trl 99.0 imports Gone, which vllm 99.0 does not have"
    ]

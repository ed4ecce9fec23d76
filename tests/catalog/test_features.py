import re
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

import envcheck
from envcheck import bundled
from envcheck.catalog.features import Release, features, has
from envcheck.catalog.tables import tables_in
from envcheck.records.facts import Facts, Package


def test_every_feature_has_a_range_a_sentence_and_a_source():
    for name, feature in features().items():
        assert re.fullmatch(r"[a-z-]+\.[a-z0-9_]+", name)
        assert len(SpecifierSet(feature.range)), name
        assert feature.meaning.endswith("."), name
        assert "https://" in feature.source, name


def test_a_library_file_holds_only_features():
    assert {key for table in tables_in(bundled.LIBRARIES).values() for key in table} == {"features"}


def test_every_feature_is_used_and_every_use_exists():
    code = "".join(path.read_text("utf-8") for path in Path(envcheck.__file__).parent.rglob("*.py"))
    assert {name for name in features() if f'"{name}"' not in code} == set()
    asked = re.findall(r'(?:\b|_)(?:has|lacks)\((?:[\w.]+,\s*)?"([a-z-]+\.\w+)"', code)
    assert asked
    assert set(asked) <= features().keys()


@pytest.mark.parametrize(
    ("version", "answer"),
    [("0.25.1", False), ("0.26.0", True), ("0.26.0.dev0", None), ("0.27.0.dev0", True), (None, None)],
)
def test_a_dev_build_is_in_doubt_only_on_a_bound(version, answer):
    facts = Facts(packages={"trl": Package("trl", version)})
    assert has(facts, "trl.prompts_unlimited") is answer


def test_a_release_has_a_feature_between_its_bounds():
    versions = ("0.19.1", "0.20.0", "0.21.0", "0.22.0")
    assert [each for each in versions if Release(each).has("trl.eval_batch_unchecked")] == [
        "0.20.0",
        "0.21.0",
    ]

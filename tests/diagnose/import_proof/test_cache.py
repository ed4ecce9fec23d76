"""Whatever the cache holds, the answer is that of a first run."""

import os
import shutil
from dataclasses import replace

import pytest

from envcheck import cache
from envcheck.diagnose.import_proof import failures
from envcheck.records.facts import Package

HEALTHY = {
    "trl/__init__.py": "import requests\nfrom transformers.utils import Here\nclass GRPOTrainer: ...",
    "transformers/utils.py": "Here = 1",
    "requests/api.py": "",
}


@pytest.fixture
def again(installed, titles):
    """Probe the same folder afresh, as a later run would."""
    assert titles(installed(HEALTHY)) == []
    return lambda: titles(installed({}))


def test_an_unchanged_environment_is_not_walked_again(again, monkeypatch):
    monkeypatch.setattr(failures, "find_failures", None)
    assert again() == []


def test_an_edit_is_seen_although_size_and_time_are_kept(again, tmp_path):
    path = tmp_path / "transformers/utils.py"
    before = path.stat()
    path.write_text("Gone = 1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert again() == ["error: trl 99.0 imports Here, which transformers 99.0 does not have"]


def test_a_package_that_takes_a_modules_place_is_seen(again, tmp_path):
    (tmp_path / "transformers/utils").mkdir()
    (tmp_path / "transformers/utils/__init__.py").touch()
    assert again() == ["error: trl 99.0 imports Here, which transformers 99.0 does not have"]


def test_an_uninstall_is_seen(again, tmp_path):
    for folder in tmp_path.glob("requests*"):
        shutil.rmtree(folder)
    assert again() == ["error: trl 99.0 imports requests, which is not installed"]


def test_another_script_is_not_answered_from_the_first_ones_proof(installed, titles):
    assert titles(installed(HEALTHY, script="from transformers.utils import Here")) == []
    assert titles(installed({}, script="from transformers.utils import Gone")) != []


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:30] + b"\0\1\2" + data[33:]]
)
@pytest.mark.parametrize("offered", ["Here = 1", "Gone = 1"])
def test_a_damaged_cache_changes_no_answer(installed, titles, damage, offered):
    first = titles(installed(HEALTHY | {"transformers/utils.py": offered}))
    stored = [path for path in cache.folder().rglob("*") if path.is_file()]
    assert any(path.parent.name == "sources" for path in stored)
    for path in stored:
        path.write_bytes(damage(path.read_bytes()))
    assert titles(installed({})) == first
    assert bool(first) is (offered == "Gone = 1")


def test_each_fix_that_is_tried_has_a_proof_of_its_own(installed, titles, monkeypatch, tmp_path):
    trl = """
        import requests
        if requests.__version__ == "3":
            from transformers.utils import Gone
        class GRPOTrainer: ...
    """
    missing = ["error: trl 99.0 imports requests, which is not installed"]
    assert titles(installed({"trl/__init__.py": trl, "transformers/utils.py": ""})) == missing

    def with_requests(version):
        facts = installed({})
        return titles(replace(facts, packages={**facts.packages, "requests": Package("requests", version)}))

    assert with_requests("2") == []
    assert with_requests("3") == ["error: trl 99.0 imports Gone, which transformers 99.0 does not have"]
    assert titles(installed({})) == missing
    with monkeypatch.context() as patch:
        patch.setattr(failures, "find_failures", None)
        assert with_requests("2") == []
    (tmp_path / "trl/__init__.py").write_text("from transformers.utils import Gone\nclass GRPOTrainer: ...")
    assert with_requests("2") != []


def test_a_file_that_appears_behind_a_dangling_link_is_seen(installed, titles, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "transformers/utils").mkdir(parents=True)
    (tmp_path / "transformers/utils/__init__.py").symlink_to(tmp_path / "elsewhere/utils.py")
    assert titles(installed(HEALTHY)) == []
    (tmp_path / "elsewhere/utils.py").touch()
    assert titles(installed({})) == ["error: trl 99.0 imports Here, which transformers 99.0 does not have"]


def test_a_compiled_module_that_is_removed_is_seen(installed, titles, tmp_path):
    files = {
        "trl/__init__.py": "import vllm.kernels.fast\nclass GRPOTrainer: ...",
        "vllm/kernels/__init__.py": "",
        "vllm/kernels/fast.abi3.so": "",
    }
    assert titles(installed(files)) == []
    (tmp_path / "vllm/kernels/fast.abi3.so").unlink()
    assert titles(installed({})) == [
        "error: trl 99.0 imports vllm.kernels.fast, which vllm 99.0 does not have"
    ]


def test_a_module_inside_a_binary_is_not_missed_for_the_stubs_beside_it(installed, titles):
    stubs = {"torch/__init__.py": "", "torch/_C.abi3.so": "", "torch/_C/_dynamo/guards.pyi": ""}
    trainer = {"trl/__init__.py": "import torch._C._dynamo.guards\nclass GRPOTrainer: ..."}
    assert titles(installed(trainer | stubs)) == []

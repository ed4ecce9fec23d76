import textwrap

import pytest

from envcheck.diagnose import diagnose

LACKS_GONE = "trl 99.0 imports Gone, which transformers 99.0 does not have"


def trl(code):
    return {"trl/__init__.py": textwrap.dedent(code) + "\nclass GRPOTrainer: ..."}


def stack(code, transformers="Here = 1"):
    return trl(code) | {"transformers/__init__.py": transformers, "packaging/version.py": ""}


def test_a_name_that_is_there_passes_and_one_that_is_gone_is_an_error(found):
    assert found(stack("from transformers import Here")) == []
    assert found(stack("from transformers import Here, Gone")) == [f"error: {LACKS_GONE}"]


def test_a_module_that_is_gone_is_an_error(found):
    [finding] = found(stack("from transformers.old.place import Here"))
    assert finding == "error: trl 99.0 imports transformers.old.place, which transformers 99.0 does not have"


def test_an_attribute_read_on_import_counts(found):
    [finding] = found(stack("import transformers as tf\nclass Mine(tf.Gone): ..."))
    assert finding == "error: trl 99.0 uses Gone, which transformers 99.0 does not have"


def test_an_undeclared_dependency_is_an_error_until_it_is_installed(found):
    assert found(trl("import os, requests")) == ["error: trl 99.0 imports requests, which is not installed"]
    assert found(trl("import os, requests") | {"requests/api.py": ""}) == []


def test_only_modules_that_are_reached_count(found):
    files = {"trl/extras/client.py": "from transformers import Gone"}
    assert found(stack("") | files) == []
    assert found(stack("from .extras import client") | files) == [f"error: {LACKS_GONE}"]


def test_all_that_two_packages_disagree_on_is_one_finding(found):
    assert found(stack("from transformers import Gone, Lost\nimport transformers.old")) == [
        f"error: {LACKS_GONE}"
    ]


@pytest.mark.parametrize(
    "code",
    [
        "try:\n from transformers import Gone\nexcept ImportError:\n Gone = None",
        "try:\n from transformers import Here\nexcept ImportError:\n from transformers import Gone",
        "import contextlib\nwith contextlib.suppress(ImportError):\n from transformers import Gone",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n from transformers import Gone",
        "import transformers\nif hasattr(transformers, 'Gone'):\n from transformers import Gone",
        "import os\nif os.environ.get('X'):\n from transformers import Gone",
        "try:\n import ray\n RAY = True\nexcept ImportError:\n RAY = False\nif RAY:\n import ray.util",
        "def never_called():\n from transformers import Gone",
        "if __name__ == '__main__':\n from transformers import Gone",
    ],
)
def test_an_import_that_is_guarded_or_cannot_be_decided_raises_no_alarm(found, code):
    assert found(stack(code)) == []


@pytest.mark.parametrize(
    "code",
    [
        "try:\n from transformers import Lost\nexcept ImportError:\n from transformers import Gone",
        "try:\n from transformers import Gone\nexcept ImportError as e:\n raise RuntimeError from e",
        "try:\n from transformers import Here\nexcept:\n pass\nelse:\n from transformers import Gone",
    ],
)
def test_a_try_that_does_not_save_the_import_is_seen_through(found, code):
    assert found(stack(code)) == [f"error: {LACKS_GONE}"]


PROBES = """
import importlib.metadata, importlib.util
from packaging.version import Version

def _is_package_available(name, return_version=False):
    exists, version = importlib.util.find_spec(name) is not None, "N/A"
    if exists:
        try:
            version = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            exists = False
    return (exists, version) if return_version else exists

_available, _version = _is_package_available("vllm", return_version=True)

def is_vllm_available(at_least="0.1"):
    return _available and Version(_version) >= Version(at_least)
"""


@pytest.mark.parametrize(
    ("guard", "vllm", "alarms"),
    [
        ("is_vllm_available()", None, False),
        ("is_vllm_available()", "0.9", True),
        ("is_vllm_available('0.10')", "0.9", False),
        ("is_vllm_available(at_least='0.10')", "0.10", True),
        ("not is_vllm_available('0.10')", "0.9", True),
    ],
)
def test_another_packages_probe_is_worked_out(found, guard, vllm, alarms):
    files = stack(f"from transformers import is_vllm_available\nif {guard}:\n from vllm import Gone", PROBES)
    files |= {"vllm/__init__.py": ""} if vllm else {}
    assert bool(found(files, versions={"vllm": vllm})) is alarms


@pytest.mark.parametrize(("version", "alarms"), [("4.9.0", False), ("4.10.0", True)])
def test_a_version_guard_is_compared_as_versions(found, version, alarms):
    code = """
        import transformers
        from packaging import version
        if version.parse(transformers.__version__) >= version.parse("4.10"):
            from transformers import Gone
    """
    assert bool(found(stack(code), versions={"transformers": version})) is alarms


LAZY = """
import sys
_import_structure = {"trainer": ["Trainer"], "broken": ["Broken"]}
sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
"""


def test_a_lazy_module_loads_only_what_is_asked_for(found):
    files = {"transformers/trainer.py": "Trainer = 1", "transformers/broken.py": "import six\nBroken = 1"}
    assert found(stack("from transformers import Trainer", LAZY) | files) == []
    assert found(stack("from transformers import Gone", LAZY) | files) == [f"error: {LACKS_GONE}"]
    assert found(stack("from transformers import Broken", LAZY) | files) == [
        "error: transformers 99.0 imports six, which is not installed"
    ]


def test_a_lazy_table_may_stand_beside_the_imports_for_type_checkers(found):
    lazy = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n pass\n"
    lazy += "else:\n _import_structure = {'broken': ['Broken']}"
    files = {"transformers/broken.py": "import six\nBroken = 1"}
    assert found(stack("from transformers import Broken", lazy) | files) == [
        "error: transformers 99.0 imports six, which is not installed"
    ]


@pytest.mark.parametrize(
    "serving",
    [
        "__getattr__, __dir__ = _attach(__name__, TABLE)",
        "__getattr__, __dir__, __all__ = _attach(__name__, TABLE)",
        "def __getattr__(name):\n if name == 'Served' and is_ready():\n  return 1",
        "PLACES = {name: place for place, names in TABLE.items() for name in names}\n"
        "def __getattr__(name):\n if place := PLACES.get(name):\n  return load(place)\n"
        "sys.modules[__name__].__class__ = _LazyUtilsModule",
    ],
)
def test_a_module_that_serves_listed_names_lacks_the_others(found, serving):
    module = f"TABLE = {{'errors': ['Served']}}\n{serving}\n"
    assert found(stack("from transformers import Served", module)) == []
    assert found(stack("from transformers import Gone", module)) == [f"error: {LACKS_GONE}"]


def test_a_module_that_serves_names_from_elsewhere_may_have_any(found):
    module = "def __getattr__(name):\n if place := registry().get(name):\n  return load(place)\n"
    assert found(stack("from transformers import Gone", module)) == []


def test_the_users_script_is_followed_but_its_own_modules_are_not_missed(found):
    script = "import my_rewards\nfrom transformers import Here\n"
    assert found(stack(""), script=script) == []
    assert found(stack(""), script=script + "from transformers import Gone") == [
        "error: train.py imports Gone, which transformers 99.0 does not have"
    ]


@pytest.mark.parametrize(
    ("ending", "severity"), [("if __name__ == '__main__':\n main()", "error"), ("", "warning")]
)
def test_a_scripts_function_is_sure_to_run_only_if_it_is_called(found, ending, severity):
    [finding] = found(stack(""), script=f"def main():\n from transformers import Gone\n{ending}")
    assert finding.startswith(severity)


@pytest.mark.parametrize(
    ("settings", "severities"), [({}, ["warning"]), ({"lora": True}, ["error"]), ({"lora": False}, [])]
)
def test_a_package_that_only_a_feature_imports_matters_as_the_run_uses_it(found, settings, severities):
    files = stack("") | {"peft/__init__.py": "from transformers import Gone"}
    assert [finding.partition(":")[0] for finding in found(files, **settings)] == severities


def test_with_no_framework_the_plain_import_of_each_package_counts(found):
    files = {"peft/__init__.py": "from transformers import Gone", "transformers/__init__.py": ""}
    assert found(files) == ["error: peft 99.0 imports Gone, which transformers 99.0 does not have"]


def test_a_tool_that_patches_trl_as_it_loads_leaves_a_warning(found):
    files = stack("from transformers import Gone") | {"unsloth/__init__.py": ""}
    assert found(files) == [f"warning: {LACKS_GONE}"]


def test_import_cycles_and_alias_cycles_end(found):
    files = {"transformers/a.py": "from .b import X", "transformers/b.py": "from .a import X"}
    assert found(stack("from transformers.a import X") | files) == []


def test_all_the_packages_that_one_lacks_are_one_finding_with_one_fix(installed, proofs):
    [finding] = diagnose(installed(trl("import requests, yaml")), proofs).findings
    assert "requests" in finding.fix
    assert "pyyaml" in finding.fix


@pytest.mark.parametrize(("version", "alarms"), [("4.99", True), ("5.99", False)])
def test_transformers_5_makes_up_the_fast_tokenizers_that_it_dropped(found, version, alarms):
    files = stack("from transformers import LlamaTokenizerFast")
    assert bool(found(files, versions={"transformers": version})) is alarms


@pytest.mark.parametrize(("start", "findings"), [("", []), ("# ", [f"error: {LACKS_GONE}"])])
def test_a_module_that_writes_its_own_names_may_have_any_unless_that_line_is_a_comment(
    found, start, findings
):
    assert found(stack("from transformers import Gone", f"{start}globals().update(more())")) == findings

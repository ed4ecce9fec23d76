import json
import os
import platform
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envcheck.errors import InputError
from envcheck.probe import probe
from envcheck.probe.distributions import read_distributions
from envcheck.probe.interpreter import find_python
from envcheck.records.facts import Copy


def test_reads_an_environment_that_has_no_pip(environment):
    environment.add("Some_Package", "1.2", "numpy<2", INSTALLER="uv\n")
    facts = probe(environment.python)
    package = facts.packages["some-package"]
    assert (package.version, package.requires, package.origin) == ("1.2", ("numpy<2",), "index")
    assert (facts.python, facts.machine.glibc) == (platform.python_version(), platform.libc_ver()[1])
    assert (list(facts.packages), facts.has("torch"), facts.installer) == (["some-package"], False, "uv")


def test_a_conda_environment_is_told_from_its_metadata(environment):
    (environment.root / "conda-meta").mkdir()
    environment.add(
        "pip", "24.0", INSTALLER="conda", direct_url='{"url": "file:///build/work", "dir_info": {}}'
    )
    facts = probe(environment.python)
    assert (facts.installer, facts.packages["pip"].origin) == ("conda", "conda")


@pytest.mark.parametrize(
    ("direct", "origin", "source"),
    [
        ({"url": "file:///home/ann/trl", "dir_info": {"editable": True}}, "editable", None),
        (
            {"url": "https://ann:pw@host/trl.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}},
            "vcs",
            "abc123",
        ),
        (
            {"url": "https://host/a-1%2Bcu12-py3-none-any.whl?token=x", "archive_info": {}},
            "file",
            "a-1+cu12-py3-none-any.whl",
        ),
        ({"url": "file:///home/ann/project", "dir_info": {}}, "file", None),
        ([], None, None),
    ],
)
def test_origin_keeps_no_path_or_url(environment, direct, origin, source):
    environment.add("a", "1", direct_url=json.dumps(direct))
    package = probe(environment.python).packages["a"]
    assert (package.origin, package.source) == (origin, source)


def test_a_legacy_editable_install_is_found_through_its_pth_file(environment, tmp_path):
    info = tmp_path / "checkout/verl.egg-info"
    info.mkdir(parents=True)
    (info / "PKG-INFO").write_text("Name: verl\nVersion: 0.1\n")
    (info / "requires.txt").write_text('ray\n\n[:python_version < "3.9"]\nold\n\n[test]\npytest\n')
    (environment.site / "easy-install.pth").write_text(f"{info.parent}\n")
    verl = probe(environment.python).packages["verl"]
    assert verl.origin == "editable"
    assert verl.requires == ("ray", 'old; (python_version < "3.9")', 'pytest; extra == "test"')


def test_the_first_copy_on_the_path_hides_the_others(environment, tmp_path, monkeypatch):
    environment.add("trl", "0.14.0")
    environment.add("trl", "0.9.6", folder=tmp_path / "mine")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mine"))
    trl = probe(environment.python).packages["trl"]
    assert (trl.version, trl.hidden) == ("0.9.6", (Copy("0.14.0", same_folder=False),))


def test_of_two_records_in_one_folder_the_later_counts_and_doctor_warns(environment, envcheck):
    os.utime(environment.add("numpy", "2.2.6"), (0, 0))
    environment.add("numpy", "1.26.4")
    finding = envcheck("doctor", "--python", environment.root, "--format", "json").finding("installed-twice")
    assert (finding["severity"], finding["title"]) == ("warning", "numpy 1.26.4 hides another installed copy")


def test_damaged_metadata_gives_what_the_folder_name_says(environment):
    (environment.site / "flash_attn-2.7.4.post1.dist-info").mkdir()
    (environment.site / "~orch-2.1.0.dist-info").mkdir()
    packages = probe(environment.python).packages
    assert [(one.name, one.version, one.requires) for one in packages.values()] == [
        ("flash-attn", "2.7.4.post1", None)
    ]


@given(st.binary(), st.sampled_from(["METADATA", "direct_url.json", "INSTALLER"]))
def test_any_bytes_in_a_metadata_file_leave_the_package_listed(tmp_path_factory, data, file_name):
    metadata = tmp_path_factory.mktemp("site") / "a-1.0.dist-info"
    metadata.mkdir()
    (metadata / file_name).write_bytes(data)
    assert len(read_distributions([str(metadata.parent)])) == 1


def test_start_up_noise_does_not_confuse_the_probe(environment):
    (environment.site / "noisy.pth").write_text("import sys; sys.stdout.write('{hello')\n")
    assert probe(environment.python).python_error is None


@pytest.mark.parametrize("fault", ["dangling link", "crashing .pth"])
def test_an_interpreter_that_does_not_start_is_a_finding(environment, envcheck, fault):
    environment.add("trl", "0.13.0")
    if fault == "dangling link":
        environment.python.unlink()
        environment.python.symlink_to("/gone/python")
    else:
        (environment.site / "bad.pth").write_text("import os; os._exit(3)\n")
    done = envcheck("doctor", "--python", environment.root, "--format", "json")
    assert done.finding("python-broken")["severity"] == "error"
    assert done.finding("trl-without-grpo")["title"] == "TRL 0.13.0 has no GRPO"


def test_nothing_of_the_users_is_imported(environment, envcheck, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    environment.add("torch", "2.5.1")
    (environment.site / "torch").mkdir()
    (environment.site / "torch/__init__.py").write_text(trap)
    for module in ("json", "os", "ctypes", "pynvml", "sitecustomize"):
        (tmp_path / f"{module}.py").write_text(trap)
    assert envcheck("snapshot", "--python", environment.root).code == 0
    assert not (tmp_path / "ran").exists()


def test_a_package_for_another_python_is_reported(environment, envcheck):
    metadata = environment.add("numpy", "2.2.6") / "METADATA"
    metadata.write_text("Name: numpy\nVersion: 2.2.6\nRequires-Python: >=4\n")
    done = envcheck("doctor", "--python", environment.root, "--format", "json")
    assert done.finding("unmet-python")["title"] == "numpy 2.2.6 requires Python >=4"


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_default_is_the_active_environment(environment, monkeypatch, variable):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv(variable, str(environment.root))
    assert find_python(None) == environment.python


def test_envchecks_own_environment_is_passed_over(environment, monkeypatch):
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{environment.python.parent}")
    assert find_python(None) == environment.python


@pytest.mark.parametrize(
    ("path", "message"),
    [("/no/such", "no interpreter"), ("/etc", "has no bin/python"), ("/bin/false", "not a working Python")],
)
def test_what_is_no_interpreter_is_refused(path, message):
    with pytest.raises(InputError, match=message):
        probe(find_python(path))

"""Environments with a miniature torch, laid out as the real one is, from the probe to the finding."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from uv import find_uv_bin

from envcheck.catalog.rules import bundled_rules
from envcheck.diagnose import diagnose
from envcheck.probe.binaries import read_torch_build, with_binaries
from envcheck.records.facts import Build, Facts, Gpu, Linkage, Machine, Package, Site
from envcheck.records.run import Run, Setting
from tests.toolchain import build, rpath, runpath

RULES = [rule for rule in bundled_rules() if rule.family == "binary"]
OLD_ABI = "-D_GLIBCXX_USE_CXX11_ABI=0"
CHECK = "#include <string>\nnamespace c10 { void check(const std::string&)"
WHEELS = "$ORIGIN:$ORIGIN/../../nvidia/nccl/lib:$ORIGIN/../../nvidia/cusparse/lib"
NCCL, JITLINK = "nvidia/nccl/lib/libnccl.so.2", "nvidia/nvjitlink/lib/libnvJitLink.so.12"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    nccl = build(root / NCCL, "void ncclCommRegister(){}")
    jitlink = build(root / JITLINK, "void jit_12_4(){}", versions="libnvJitLink.so.12 { jit_12_4; };")
    cusparse = build(
        root / "nvidia/cusparse/lib/libcusparse.so.12",
        "void jit_12_4(); void cusparse(){ jit_12_4(); }",
        runpath("$ORIGIN/../../nvjitlink/lib"),
        needs=[jitlink],
    )
    c10 = build(root / "torch/lib/libc10.so", CHECK + "{} }", OLD_ABI)
    gpu = build(
        root / "torch/lib/libtorch_cuda.so",
        "void ncclCommRegister(); void run(){ ncclCommRegister(); }",
        rpath(WHEELS),
        needs=[c10, nccl, cusparse],
    )
    build(root / "torch/_C.cpython-311-x86_64-linux-gnu.so", "", rpath("$ORIGIN/lib"), needs=[gpu])
    (root / "torch/__init__.py").touch()
    (root / "torch/version.py").write_text("cuda: Optional[str] = '12.4'\nhip: Optional[str] = None\n")
    return root


@pytest.fixture
def site(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "env/lib/python3.11/site-packages")


def add_vllm(site, source, *flags, needs=()):
    build(site / "vllm/_C.abi3.so", source, *flags, needs=[site / "torch/lib/libtorch_cuda.so", *needs])


def probed(site, **variables):
    packages = [Package("torch", "2.5.1", requires=("nvidia-nccl-cu12==2.21.5",))]
    if (site / "vllm").exists():
        packages.append(Package("vllm", "0.7.1.dev1"))
    facts = Facts(
        {package.name: package for package in packages},
        whole=True,
        machine=Machine(system="Linux", vendor="none"),
        site=Site(sys.executable, (str(site),), {}),
    )
    return with_binaries(facts, variables)


def finding(facts):
    [found] = diagnose(facts, RULES).findings
    return found


def test_reads_torchs_build_without_importing_it(site):
    assert read_torch_build(site / "torch") == Build("cuda", "12.4", cxx11_abi=False)


def test_an_extension_built_for_this_torch_links_even_without_a_driver(site, tmp_path):
    driver = build(tmp_path / "elsewhere/libcuda.so.1", "void cuLaunchKernel(){}")
    source = CHECK + '; } extern "C" void cuLaunchKernel(); void f(){ c10::check(""); cuLaunchKernel(); }'
    add_vllm(site, source, OLD_ABI, needs=[driver])
    facts = probed(site)
    assert facts.packages["vllm"].linkage == Linkage()
    report = diagnose(facts, RULES)
    assert (report.findings, report.unchecked) == ((), ())


def test_an_extension_for_the_other_abi_is_an_error_that_names_the_symbol(site):
    add_vllm(site, CHECK + '; } void f(){ c10::check(""); }')
    found = finding(probed(site))
    assert (found.id, found.severity) == ("extension-other-torch", "error")
    assert "c10::check" in found.detail
    assert "It uses the C++11 ABI, and this torch the pre-C++11 ABI" in found.detail


def test_an_editable_checkout_is_read_where_it_is(site, tmp_path):
    add_vllm(site, CHECK + '; } void f(){ c10::check(""); }')
    facts = probed(site)
    shutil.move(site / "vllm", tmp_path / "my checkout/vllm")
    direct = {"url": (tmp_path / "my checkout").as_uri(), "dir_info": {"editable": True}}
    (tmp_path / "direct_url.json").write_text(json.dumps(direct))
    moved = with_binaries(replace(facts, site=replace(facts.site, metadata={"vllm": str(tmp_path)})), {})
    assert finding(moved).id == "extension-other-torch"


def test_replacing_torch_would_break_an_extension_that_links_now(site):
    add_vllm(site, CHECK + '; } void f(){ c10::check(""); }', OLD_ABI)
    facts = probed(site)
    upgraded = replace(facts, packages={**facts.packages, "torch": Package("torch", "2.8.0")})
    assert "built for torch 2.5" in finding(upgraded).detail


def test_an_extension_for_another_cuda_does_not_find_a_runtime_that_torch_ignores(site):
    runtime = build(site / "nvidia/cu99/lib/libcudart.so.99", "")
    add_vllm(site, "", needs=[runtime])
    found = finding(probed(site))
    assert (found.id, found.severity) == ("extension-other-cuda", "error")
    assert "libcudart.so.99" in found.detail


def test_a_missing_wheel_of_torchs_is_reinstalled_at_its_pin(site):
    (site / NCCL).rename(site / "gone")
    # A system's copy would stand in, so the library that torch asks for gets a name of its own.
    gpu = site / "torch/lib/libtorch_cuda.so"
    gpu.write_bytes(gpu.read_bytes().replace(b"libnccl.so.2", b"libnccl.so.X"))
    found = finding(probed(site))
    assert (found.id, found.severity) == ("library-missing", "error")
    assert found.fix == 'pip install --force-reinstall --no-deps "nvidia-nccl-cu12==2.21.5"'


def test_an_overwritten_nccl_is_seen_although_the_healthy_answer_was_cached(site):
    assert probed(site).packages["torch"].linkage == Linkage()
    build(site / NCCL, "void ncclInit(){}")
    found = finding(probed(site))
    assert found.id == "library-too-old"
    assert "ncclCommRegister" in found.detail
    assert "nvidia-nccl-cu12==2.21.5" in found.fix


def test_a_damaged_library_is_named(site):
    add_vllm(site, "")
    (site / "vllm/_C.abi3.so").write_bytes((site / "vllm/_C.abi3.so").read_bytes()[:3000])
    assert "_C.abi3.so is damaged" in finding(probed(site)).detail


@pytest.fixture
def toolkit(tmp_path):
    path = tmp_path / "cuda-12.1/libnvJitLink.so.12"
    return str(build(path, "void jit_12_1(){}", versions="libnvJitLink.so.12 { jit_12_1; };").parent)


def test_an_old_toolkit_on_the_library_path_displaces_a_wheel(site, toolkit):
    found = finding(probed(site, LD_LIBRARY_PATH=toolkit))
    assert (found.id, found.severity) == ("library-too-old", "error")
    assert "out of LD_LIBRARY_PATH" in found.fix


def test_it_is_only_a_warning_if_the_run_sets_the_path_itself(site, toolkit):
    run = Run(variables={"LD_LIBRARY_PATH": Setting("LD_LIBRARY_PATH", "")})
    assert finding(replace(probed(site, LD_LIBRARY_PATH=toolkit), run=run)).severity == "warning"


def test_a_torch_that_preloads_its_wheels_is_not_displaced(site, toolkit):
    (site / "torch/__init__.py").write_text('open("/proc/self/maps")')
    assert probed(site, LD_LIBRARY_PATH=toolkit).packages["torch"].linkage == Linkage()


def test_a_cached_answer_equals_a_fresh_one(site):
    add_vllm(site, CHECK + '; } void f(){ c10::check(""); }')
    assert probed(site) == probed(site)


def test_a_torch_with_no_binaries_is_unchecked_not_fine(site):
    next(site.glob("torch/_C.*")).unlink()
    assert "library-missing" in {each.id for each in diagnose(probed(site), RULES).unchecked}


@pytest.mark.network
def test_a_real_torchvision_is_read_and_caught_against_another_torch(site):
    target = ["--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_28", "--target", site]
    subprocess.run([find_uv_bin(), "pip", "install", "--no-deps", *target, "torchvision==0.23.0"], check=True)
    for name in ("torch", "torch_cpu", "torch_python", "c10_cuda"):
        library = build(site / f"torch/lib/lib{name}.so", "")
        shutil.copy(library, site / "torchvision")
    facts = replace(probed(site), machine=Machine(system="Linux", gpus=(Gpu("A100", capability="8.0"),)))
    facts = replace(facts, packages={**facts.packages, "torchvision": Package("torchvision", "0.23.0")})
    facts = with_binaries(facts, {})
    seen = facts.packages["torchvision"].build
    assert (seen.cuda, seen.cxx11_abi, seen.sms[-1]) == ("12.8", True, "120")
    assert finding(facts).fix == 'pip install "torchvision==0.20.1"'

"""flash-attn against torch and the machine, by its version and its wheel's name.

Where its files could be read, the link proof has the answer, and these checks keep quiet.
"""

import re
from collections.abc import Iterator, Mapping

from envcheck.catalog import flash_attn
from envcheck.catalog.builds import build_of, host_arch, torch_build
from envcheck.catalog.cuda import major
from envcheck.catalog.rules import Remedy
from envcheck.catalog.tables import table
from envcheck.diagnose import rule_facts, wording
from envcheck.diagnose.outcome import Fault, Unknown
from envcheck.records.facts import Facts
from envcheck.records.findings import Severity
from envcheck.versions import parse_version, within

_PAIR = frozenset({"flash-attn", "torch"})
_ABIS = {True: "C++11", False: "pre-C++11"}
# Rebuilds by others name the toolkit that they used, such as cu128.
_OFFICIAL = re.compile(r"\+cu(1[123]|118|12[123])torch[\d.]+cxx11abi", re.IGNORECASE)


def wrong_torch(facts: Facts) -> Iterator[Fault | Unknown]:
    if not _judged_by_name(facts):
        return
    built, torch = build_of(facts, "flash-attn").torch, parse_version(facts.version("torch"))
    if built is None:
        yield Unknown("the torch that flash-attn was compiled against", 'python -c "import flash_attn"')
    elif torch is None:
        yield rule_facts.unknown("torch")
    elif flash_attn.minor(built) != flash_attn.minor(torch.public):
        # A nightly may be from before the release's change.
        proven = flash_attn.symbols_differ(built, torch.public) and not torch.is_prerelease
        yield _fault(facts, {"built": built}, None if proven else "warning")


def wrong_abi(facts: Facts) -> Iterator[Fault | Unknown]:
    if not _judged_by_name(facts):
        return
    labelled, torch = build_of(facts, "flash-attn").cxx11_abi, torch_build(facts).cxx11_abi
    forced = flash_attn.cxx11_abi_only(_release(facts)) and (_is_official(facts) or _is_unlabelled(facts))
    abi = True if forced else labelled
    if abi is None:
        return
    if torch is None:
        yield rule_facts.unknown("build.cxx11_abi")
    elif abi != torch:
        why = "From 2.8, its official wheels use that ABI whatever their name says." if forced else ""
        if _is_unlabelled(facts):
            why += " If you compiled this one yourself, it is fine."
        values = {"its": _ABIS[abi], "torchs": _ABIS[torch], "why": why}
        yield _fault(facts, values, "warning" if _is_unlabelled(facts) else None)


def wrong_cuda(facts: Facts) -> Iterator[Fault | Unknown]:
    built, torch = build_of(facts, "flash-attn").cuda, torch_build(facts).cuda
    if not _judged_by_name(facts) or built is None:
        return
    if torch is None:
        yield rule_facts.unknown("build.cuda")
    elif major(built) != major(torch):
        # It loads if the system's toolkit supplies the runtime that torch does not.
        supplied = major(facts.machine.nvcc or "") == major(built)
        yield _fault(facts, {"built": major(built), "cuda": torch}, "warning" if supplied else None)


def old_glibc(facts: Facts) -> Iterator[Fault]:
    if _judged_by_name(facts) and (_is_official(facts) or _is_unlabelled(facts)):
        yield _fault(facts, {}, None if _is_official(facts) else "warning")


def no_blackwell_kernel(facts: Facts) -> Iterator[Fault]:
    if _judged_by_name(facts) and _is_official(facts):
        yield _fault(facts, {}, None)


def unknown_build(facts: Facts) -> Iterator[Fault]:
    torch, build = parse_version(facts.version("torch")), torch_build(facts)
    # A nightly or a container's torch comes with extensions that were compiled for it.
    if not (_judged_by_name(facts) and _is_unlabelled(facts)) or torch is None or torch.is_prerelease:
        return
    if flash_attn.built_for(_release(facts), torch.public, build.cuda) is False:
        yield _fault(facts, {}, None)


def not_installed(facts: Facts) -> Iterator[Fault]:
    remedies = tuple(_wheels(facts))
    if facts.run and facts.run.framework == "verl":
        verl = table("stacks")["flash_attn"]["verl"]
        compile_it = "compile flash-attn: pip install flash-attn --no-build-isolation"
        is_optional = within(facts.version("verl"), verl["optional_in"])
        remedies += (
            Remedy(f"Add {verl['override']}, or {compile_it}" if is_optional else f"First {compile_it}"),
        )
    yield Fault(packages=frozenset({"flash-attn"}), remedies=remedies)


def _judged_by_name(facts: Facts) -> bool:
    on_cuda = facts.machine.vendor in ("nvidia", None) and torch_build(facts).backend in ("cuda", None)
    # A fix that replaces torch leaves the proof about the old one behind.
    proven = all(name in facts.packages and facts.packages[name].linkage for name in _PAIR)
    return on_cuda and not proven


def _release(facts: Facts) -> str:
    return (facts.version("flash-attn") or "").partition("+")[0]


def _is_official(facts: Facts) -> bool:
    package = facts.packages["flash-attn"]
    return bool(_OFFICIAL.search(f"{package.source} {package.version}"))


def _is_unlabelled(facts: Facts) -> bool:
    """Installed from PyPI's sdist, which downloads an official wheel if there is one and else compiles."""
    package = facts.packages["flash-attn"]
    return package.origin in (None, "index") and package.version is not None and "+" not in package.version


def _fault(facts: Facts, values: Mapping[str, object], severity: Severity | None) -> Fault:
    remedies = list(_wheels(facts))
    attention = facts.run.get("attention") if facts.run else None
    if attention and "flash" not in str(attention.value):
        remedies.append(Remedy("this run does not use it", uninstall=("flash-attn",)))
    values = {"release": _release(facts), "rebuild": _rebuild(facts), **values}
    return Fault(values, _PAIR, remedies=tuple(remedies), severity=severity)


def _wheels(facts: Facts) -> Iterator[Remedy]:
    """The installed release's wheel for this machine if there is one, else the newest release's."""
    torch = facts.version("torch")
    if torch is None or facts.machine.system not in (None, "Linux"):
        return
    capabilities = {gpu.capability for gpu in facts.machine.gpus or ()}
    wheels = [
        wheel
        for wheel in flash_attn.official_wheels(torch, torch_build(facts), facts.python, host_arch(facts))
        if all(wheel.serves(facts.machine.glibc, capability) for capability in capabilities or {None})
    ]
    for wheel in sorted(wheels, key=lambda wheel: wheel.version != _release(facts))[:1]:
        if wheel.url:
            yield Remedy(install=(f"flash-attn @ {wheel.url}",))
        else:  # its setup.py picks the file for the Python that we do not know
            yield Remedy(_install_afresh(facts, wheel.version))


def _rebuild(facts: Facts) -> str:
    if facts.prediction:
        return "Install it last, with FLASH_ATTENTION_FORCE_BUILD=TRUE and --no-build-isolation"
    return f"FLASH_ATTENTION_FORCE_BUILD=TRUE {_install_afresh(facts, _release(facts))}"


def _install_afresh(facts: Facts, version: str) -> str:
    # Without --no-cache-dir, the installer brings back the wheel that it made for the earlier torch.
    flags: tuple[str, ...] = ("--no-build-isolation", "--no-cache-dir", "--no-deps", "--force-reinstall")
    flags = ("--no-build-isolation",) if facts.prediction else flags
    return wording.command("install", (f"flash-attn=={version}" if version else "flash-attn", *flags), facts)

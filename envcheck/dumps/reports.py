"""The `key: value` lines of bug-report tools, and those that people type in their likeness.

Read here: `trl env`, `transformers env`, `accelerate env`, `llamafactory-cli env`, torch's and vLLM's
collect_env, SGLang's check_env, ds_report and verl's diagnose.py. They share most of their keys.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from envcheck.dumps.merge import listing, merge, with_gpus
from envcheck.dumps.names import is_known, leading_version, package_name
from envcheck.records.facts import Build, Facts, Machine, Package

_PAIR = re.compile(r"(?:[-*+] +|\d\. )?([A-Za-z][\w ()?/,.-]{0,50}?)\s*(?::|\.{3,}|=(?!=))\s*(.*)")
_VERL_SECTION = re.compile(r"-{5,}(\w+)(?: Info)?-{5,}")
_ABSENT = re.compile(r"(not installed|not found|module not found)\b", re.IGNORECASE)
_ARCHES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_CUDA_WORKS = {"true": True, "gpu": True, "cuda": True, "false": False, "cpu": False, "not available": False}
_MIB_PER_UNIT = {"M": 1, "G": 2**10, "T": 2**20}

Pairs = Sequence[tuple[str, str]]


def read(lines: Sequence[str]) -> Facts:
    pairs = list(_pairs(lines))
    named = [(name, value) for key, value in pairs if is_known(name := _package_key(key))]
    packages = listing(Package(name, version) for name, value in named if (version := _version(value)))
    absent = Facts(absent=frozenset(name for name, value in named if _ABSENT.match(value)))
    others = (reader(value) for key, value in pairs for keys, reader in _READERS if keys.fullmatch(key))
    return merge([packages, absent, Facts(machine=_gpus(pairs)), *others])


def _pairs(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Keys are in lower case. verl calls every version "Version", under a heading that says whose."""
    section = ""
    for line in lines:
        if heading := _VERL_SECTION.fullmatch(line):
            section = heading[1].lower()
        elif line == "CUDA is not available.":
            yield "cuda available", "False"
        elif re.match(r"- \S+=", line):  # a conda export
            continue
        elif pair := _PAIR.fullmatch(line.replace("\t", " ")):
            key = " ".join(pair[1].lower().split())
            if key == "version" and section in ("python", "verl"):
                key, section = section, ""
            elif key == "cuda runtime" and section:  # torch's own, and shown only if it works
                key = "torch cuda version"
                yield "cuda available", "True"
            yield key, pair[2]
            # With one GPU, collect_env stays on the line of its heading.
            if key == "gpu models and configuration" and (gpu := _PAIR.fullmatch(pair[2])):
                yield gpu[1].lower(), gpu[2]


def _package_key(key: str) -> str:
    return package_name(re.sub(r"( version| info|\.__version__)?( \(.*\))?$", "", key, count=1))


def _version(value: str) -> str | None:
    """A count, as in `datasets: 3`, is no version."""
    version = leading_version(value)
    return version if version and "." in version else None


def _gpus(pairs: Pairs) -> Machine:
    """torch's own list comes first, since it leaves out the GPUs that are not visible."""
    values = dict(reversed(pairs))
    if listed := values.get("accelerator(s)") or values.get("cuda device(s)"):
        return with_gpus([name.strip() for name in listed.split(",")])
    names: dict[str, str] = {}
    sizes: dict[str, int | None] = {}
    for key, value in pairs:
        if numbered := re.fullmatch(r"gpu (\d+(?:,\d+)*)( type| memory)?", key):
            for number in numbered[1].split(","):
                if numbered[2] == " memory":
                    sizes.setdefault(number, _mib(value))
                else:
                    names.setdefault(number, value.partition(" (UUID")[0])
    if names:
        return with_gpus(list(names.values()), [sizes.get(number) for number in names])
    keys = ("gpu type", "npu type", "mps type", "cuda device", "gpu models and configuration")
    name = next((values[key] for key in keys if values.get(key)), "")
    count = re.fullmatch(r"[1-9]\d?", values.get("gpu number") or values.get("gpu count") or "")
    number = int(count[0]) if count else 1
    return with_gpus([name] * number, [_mib(values.get("gpu memory", ""))] * number, counted=bool(count))


def _python(value: str) -> Facts:
    found = re.match(r"[23]\.\d{1,2}(\.\d{1,2})?", value)
    return Facts(python=found[0] if found else None)


def _platform(value: str) -> Facts:
    """Python's platform.platform(): "Linux-5.15.0-91-generic-x86_64-with-glibc2.35"."""
    system = re.match(r"(Linux|Windows|macOS|Darwin)\b", value)
    if system is None:
        return Facts()
    # Python 3.8 names the oldest glibc that its own binary needs, most often 2.10 or less.
    glibc = re.search(r"-with-glibc(2\.(?:1[7-9]|[2-9]\d))\b", value)
    named = "Darwin" if system[1] == "macOS" else system[1]
    return Facts(machine=Machine(named, _arch(value), glibc[1] if glibc else None))


def _os(value: str) -> Facts:
    """collect_env's "Ubuntu 22.04.5 LTS (x86_64)"."""
    systems = {"macOS": "Darwin", "Windows": "Windows"}
    system = next((system for word, system in systems.items() if word in value), None)
    return Facts(machine=Machine(system, _arch(value)))


def _arch(value: str) -> str | None:
    found = re.search("|".join(_ARCHES), value.lower())
    return _ARCHES[found[0]] if found else None


def _glibc(value: str) -> Facts:
    found = re.fullmatch(r"glibc-(2\.\d{1,2})", value)
    return Facts(machine=Machine("Linux", glibc=found[1])) if found else Facts()


def _torch_cuda(value: str) -> Facts:
    cuda = _minor(value)
    return Facts({"torch": Package("torch", None, build=Build("cuda", cuda))}) if cuda else Facts()


def _torch_rocm(value: str) -> Facts:
    return Facts({"torch": Package("torch", None, build=Build("rocm"))}) if _minor(value) else Facts()


def _cuda_works(value: str) -> Facts:
    """From "True", "CUDA", "2.1.2+cu121 (True)", "2.5.1 (GPU)", "cpu" and their kin."""
    word = value.rpartition("(")[2].rstrip(")").lower()
    return Facts(machine=Machine(cuda_works=_CUDA_WORKS.get(word)))


def _devices(value: str) -> Facts:
    """These tools ask torch for the GPU's name only once CUDA has started."""
    named = with_gpus([value.partition(",")[0]]).vendor in ("nvidia", "amd")
    return Facts(machine=Machine(cuda_works=True)) if named else _cuda_works(value)


def _driver(value: str) -> Facts:
    found = re.match(r"\d{3}\.\d{1,3}(\.\d{1,2})?", value)
    return Facts(machine=Machine(vendor="nvidia", driver=found[0])) if found else Facts()


def _minor(value: str) -> str | None:
    found = re.match(r"\d{1,2}\.\d{1,2}", value)
    return found[0] if found else None


def _mib(value: str) -> int | None:
    found = re.match(r"(\d{1,7}(?:\.\d+)?) ?([MGT])i?B", value)
    if found is None:
        return None
    return round(float(found[1]) * _MIB_PER_UNIT[found[2]]) or None


_BY_KEY: dict[str, Callable[[str], Facts]] = {
    r"python( version)?": _python,
    r"(python )?platform": _platform,
    r"os|architecture": _os,
    r"libc version": _glibc,
    r"cuda used to build pytorch|torch cuda version": _torch_cuda,
    # collect_env takes its "CUDA runtime version" from nvcc.
    r"cuda runtime version|nvcc version": lambda value: Facts(machine=Machine(nvcc=_minor(value))),
    r"rocm used to build pytorch|torch hip version": _torch_rocm,
    r"(is )?cuda available|pytorch version( \(.*\))?|pytorch accelerator": _cuda_works,
    r"accelerator\(s\)|cuda device(\(s\))?|gpu type": _devices,
    r"(nvidia |cuda )?driver( version)?": _driver,
    r"(ascend_)?cann version": lambda value: Facts(
        machine=Machine(vendor="ascend" if _minor(value) else None)
    ),
    r"system ram|cpu memory": lambda value: Facts(machine=Machine(ram_mib=_mib(value))),
    r"shared memory \(/dev/shm\) size": lambda value: Facts(machine=Machine(shm_mib=_mib(value))),
}
_READERS = [(re.compile(keys), reader) for keys, reader in _BY_KEY.items()]

"""What a version's local part, a wheel's name or a conda build string says of a build."""

import re

from envcheck.catalog.tables import table
from envcheck.records.facts import Build
from envcheck.versions import within

# cu124, cu12, cuda12.1, cuda126, and the cu.12.8 of Astral's index.
_CUDA = re.compile(r"(?:(?<![a-z])|(?<=true)|(?<=false))cu(?:da)?\.?(1\d)\.?(\d)?")
_TORCH = re.compile(r"(?:torch|pt)\.?(\d\.\d+)")
_ABI = re.compile(r"cxx11\.?abi\.?(true|false)")
_NGC = re.compile(r"\bnv(\d\d\.\d+)")


def labelled_build(label: str) -> Build:
    label = label.lower()
    if "rocm" in label:
        return Build("rocm")
    if "xpu" in label:
        return Build("xpu")
    if ngc := _NGC.search(label):
        majors = (major for major, months in table("torch")["ngc"].items() if within(ngc[1], months))
        return Build("cuda", next(majors, None), cxx11_abi=True)
    cuda, torch, abi = _CUDA.search(label), _TORCH.search(label), _ABI.search(label)
    return Build(
        backend="cuda" if cuda else "cpu" if re.search(r"(?<![a-z])cpu(?![a-z])", label) else None,
        cuda=".".join(filter(None, cuda.groups())) if cuda else None,
        cxx11_abi=abi[1] == "true" if abi else None,
        torch=torch[1] if torch else None,
    )

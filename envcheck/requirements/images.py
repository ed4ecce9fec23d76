"""What a base image's name says that it holds."""

import re

from envcheck.records.installs import BaseImage, InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location

_GLIBCS = {
    "2.17": "centos7",
    "2.27": "ubuntu18.04",
    "2.28": "buster|rockylinux8|ubi8",
    "2.31": "bullseye|ubuntu20.04",
    "2.34": "rockylinux9|ubi9",
    "2.35": "ubuntu22.04",
    "2.36": "bookworm",
    "2.39": "ubuntu24.04",
    "2.41": "trixie",
}


def image_plan(reference: str, location: Location) -> InstallPlan:
    """Of an image that is not named here, nothing is known."""
    name = reference.partition("@")[0]
    repository, _, tag = name.rpartition(":") if ":" in name.rpartition("/")[2] else (name, "", "")
    system = tag if repository.rpartition("/")[2] != "ubuntu" else f"ubuntu{tag}"
    glibc = next((version for version, labels in _GLIBCS.items() if re.search(labels, system)), None)
    python = cuda = nvcc = None
    held = {}
    if repository.endswith("nvidia/cuda") and (found := re.match(r"(\d+\.\d+)", tag)):
        cuda, nvcc = found[1], "devel" in tag
    elif repository.endswith("pytorch/pytorch") and (found := re.match(r"([\d.]+)-cuda(\d+)\.(\d+)", tag)):
        cuda, nvcc = (f"{found[2]}.{found[3]}", True) if "devel" in tag else (None, False)
        held["torch"] = f"=={found[1]}+cu{found[2]}{found[3]}"
    elif repository.endswith("vllm/vllm-openai") and (found := re.fullmatch(r"v(\d[\d.]*(post\d)?)", tag)):
        held |= {"vllm": f"=={found[1]}", "torch": ""}
    elif repository.rpartition("/")[2] in ("python", "ubuntu", "debian"):
        found = re.match(r"3\.\d+", tag)
        python, nvcc = found and found[0], False
    else:
        held["torch"] = ""  # it may bring a build of its own, which pip keeps if it fits
    requirements = (
        RequirementLine(location, name, package, pin, source="image") for package, pin in held.items()
    )
    image = BaseImage(name, location, cuda, nvcc, glibc)
    return InstallPlan((InstallStep(tuple(requirements), resolves=False),), python=python, image=image)

"""What a base image's name says that it holds."""

import re

from envcheck.catalog.tables import table
from envcheck.records.installs import BaseImage, InstallPlan, InstallStep, RequirementLine
from envcheck.records.run import Location


def image_plan(reference: str, location: Location) -> InstallPlan:
    """What is installed before the first RUN. Of an unfamiliar image, only the glibc may be known."""
    name = reference.partition("@")[0]
    repository, _, tag = name.rpartition(":") if ":" in name.rpartition("/")[2] else (name, "", "")
    system = tag if repository.rpartition("/")[2] != "ubuntu" else f"ubuntu{tag}"
    glibc = next((version for label, version in table("images")["glibc"].items() if label in system), None)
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

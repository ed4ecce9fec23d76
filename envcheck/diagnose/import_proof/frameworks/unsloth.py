"""Unsloth. Newer releases choose what to import by the device, so the GPU's modules are listed."""

from envcheck.diagnose.import_proof.steps import imports
from envcheck.diagnose.import_proof.walk import Start

IMPORTS = Start(
    "`import unsloth`",
    imports("unsloth:", "unsloth._gpu_init:", "unsloth.models.loader:", "unsloth.trainer:"),
)

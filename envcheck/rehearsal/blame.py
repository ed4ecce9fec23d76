"""Whether a failure may be of the rehearsal's own making."""

import os
import re

from envcheck.rehearsal.events import Events, Failure
from envcheck.rehearsal.inside.settings import LATER_STEP
from envcheck.rehearsal.surroundings import PRIVATE_ENTRY

ENGINE_CANNOT_RUN = "That part of vLLM cannot run on a CPU."
_NEEDS_GPU = (
    r"(?i)no (?:NVIDIA driver|CUDA GPUs|GPUs? (?:found|available|detected))|not compiled with CUDA"
    r"|libnvidia-ml|NVML|CUDA (?:driver|error|is not|not avail|is required|unavailable)|Cuda is not available"
    r"|(?:needs?|requires?|only works? (?:on|with)|only supports?) (?:an? |NVIDIA|AMD|and|Intel|[, ])*"
    r"(?:GPU|CUDA)"
    r"|GPU is (?:needed|required)|(?:on|for|with) (?:the )?['\"]?CPU|'CPU' backend|active drivers|cpu tensor"
    r"|must be (?:a )?(?:on )?(?:a )?CUDA|expected a cuda|is_cuda|non-CPU|device type|gloo|NCCL|torch\.cpu'"
    r"|CUDA_HOME|CUDA extension|libcuda\.so|CPU Generator"
)
_NEEDS_NETWORK = (
    r"(?i)ConnectionError|ConnectError|ConnectionRefused|gaierror|name resolution|Network is unreachable"
    r"|Name or service not known|offline ?mode|LocalEntryNotFound|couldn't (?:connect|reach)|URLError"
    r"|MaxRetryError|Cannot connect to host|Could not resolve host|error downloading or loading vocab"
)
_SANDBOX_LIMIT = (
    r"MemoryError|can(?:'t|not) allocate memory|Cannot allocate memory|No space left on device|std::bad_alloc"
    r"|Value too large for defined data type|Read-only file system|can't start new thread|cross-device link"
    r"|Device or resource busy|Input/output error|placeholder['\"]"
)
_ABOUT_SHAPES = r"shape|size of tensor|sizes? |dimension|reshape|AssertionError|divisible|multiple of"
_MISSING_FILE = r"FileNotFoundError|No such file|does not (?:exist|appear)|Repo id must|Unable to find"
# For each topic of a stand-in: the errors that it can cause, and what to say.
_BY_TOPIC = {
    "gpu count": (
        r"divisible|num_generations|num_processes|world.size|train_batch_size|GPUs?\b",
        "It may rest on the number of GPUs, which was a guess. Pass --gpu.",
    ),
    "sampled rows": (r"IndexError|out of range|[Ll]ength", "The data set had been cut down to a sample."),
    "vllm": (r"(?i)\bv?llm|vllm_", "It concerns vLLM, which was stood in for."),
    "engine": (
        r"(?i)_OpNamespace|triton|kernel|model_executor|driver_worker|KV cache",
        ENGINE_CANNOT_RUN,
    ),
    "liger": (r"(?i)liger", "It concerns Liger's kernels, which were left out."),
    "quantization": (r"(?i)quantiz|bitsandbytes|4.?bit", "It concerns quantization, which was left out."),
    "flash attention": (r"(?i)flash.?att", "It concerns flash attention, which was stood in for."),
    "hub": (r"(?i)repo|upload|hub\b", "It concerns an upload, which was stood in for."),
    "installer": (
        r"ImportError|ModuleNotFound|No module|PackageNotFound|not found|unexpected keyword|has no attribute",
        "The script installs packages, and a rehearsal does not. Install them first.",
    ),
    "download": (_MISSING_FILE, "The script downloads files, and a rehearsal does not. Download them first."),
}


def own_cause(failure: Failure, events: Events) -> str | None:
    """Why the failure may be ours, as a sentence; None if nothing suggests so."""
    said = "\n".join(failure.errors)
    if failure.ours:
        return failure.ours
    if _needs_the_whole_run(failure, events):
        return "It looks for what only a run of the real length leaves, and training was cut to a few steps."
    if re.search(_NEEDS_NETWORK, said) and events.wanted:
        name = list(events.wanted)[-1].partition("/")[2]
        return (
            events.not_fetched
            or f"{name} is not on this machine. --online fetches what a rehearsal needs from the Hub."
        )
    if failure.raised_by_hook:
        return "It arose in envcheck's own hooks."
    return cause_in_text(said, events) or _shrunk_value(failure, events)


def cause_in_text(said: str, events: Events) -> str | None:
    if re.search(_NEEDS_NETWORK, said):
        return "The script needs a network, and a rehearsal has none."
    if re.search(_SANDBOX_LIMIT, said):
        return "It met a limit of the sandbox."
    # A broken build or a missing package names CUDA too.
    if re.search(_NEEDS_GPU, said) and not re.search(r"undefined symbol|No module named|not installed", said):
        return "That code cannot run on a CPU."
    for topic, (pattern, cause) in _BY_TOPIC.items():
        if topic in events.topics and re.search(pattern, said):
            return cause
    if re.search(_MISSING_FILE, said):
        for path in re.findall(rf"{PRIVATE_ENTRY.pattern}[^\s'\":]*", said):
            if os.path.exists(path):  # noqa: PTH110 - never raises
                return f"The sandbox has its own /tmp, and did not show {path}. Name it in the launch file."
    return None


def _needs_the_whole_run(failure: Failure, events: Events) -> bool:
    """A checkpoint by its step, or an entry of a history. Only code after the last step can ask for those."""
    if not (events.trained or LATER_STEP in failure.context):
        return False
    names_a_step = re.search(r"checkpoint-\d|global_step_\d", " ".join([*failure.errors, *events.wanted]))
    return bool(names_a_step) or failure.errors[0].startswith(("IndexError", "StopIteration"))


def _shrunk_value(failure: Failure, events: Events) -> str | None:
    said = failure.errors[0]
    numbers = {int(number) for number in re.findall(r"(?<![\d.])\d{1,9}(?!\.?\d)", said)}
    if "model size" in events.topics:
        # Small sizes, such as a count of heads, turn up in any message.
        widths = {size for size in events.topics["model size"] if size >= 128}
        wants_layer = said.startswith("IndexError") and failure.modules[-1:] == ["torch.nn.modules.container"]
        wants_weights = re.search(r"size mismatch for|layers_to_transform|(?:Unexpected|Missing) key", said)
        if wants_layer or wants_weights or (numbers & widths and re.search(_ABOUT_SHAPES, said)):
            return "It rests on the model's real size, and the model was tiny."
    if numbers & events.topics.get("batch", set()) and re.search(
        r"is invalid for input|reshape|divisible", said
    ):
        return "It rests on the real size of a batch or a group, which was made small."
    return None

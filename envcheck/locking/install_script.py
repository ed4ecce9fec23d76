"""A lock's install.sh, through which the image and `verify` install too."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from envcheck.errors import InputError
from envcheck.locking.flash_attn import sms
from envcheck.locking.pins import Pin
from envcheck.locking.steps import FLASH_ATTN, REQUIREMENTS, Step, file_of
from envcheck.locking.target import comment_on
from envcheck.locking.templates import render
from envcheck.records.facts import Facts

# Build plugins that take the version from git, and the variable that tells each what it is instead.
_VERSION_FROM_GIT = {
    "setuptools-scm": "SETUPTOOLS_SCM_PRETEND_VERSION",  # hatch-vcs too builds on it
    "pdm-backend": "PDM_BUILD_SCM_VERSION",
    "poetry-dynamic-versioning": "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "uv-dynamic-versioning": "UV_DYNAMIC_VERSIONING_BYPASS",
}


def install_script(steps: Sequence[Step], facts: Facts) -> str:
    """The script's text. `facts` is the locked stack on its target."""
    numbered = dict(enumerate(steps, 1))
    built = [pin for step in steps for pin in step.pins]
    sources = [pin.name for pin in built if file_of(pin) == REQUIREMENTS]
    needs = {number: "; ".join(_needs(step)) for number, step in numbered.items()}
    capabilities = sorted({gpu.capability for gpu in facts.machine.gpus or () if gpu.capability})
    return render(
        "install.sh",
        {
            "target": comment_on(facts),
            "python": ".".join(str(facts.python).split(".")[:2]),
            "contents": "\n".join(f"    {number}  {title(step)}" for number, step in numbered.items()),
            "steps": "\n".join(
                _function(number, step, sources, facts.packages) for number, step in numbered.items()
            ),
            "step_count": len(steps),
            "step_numbers": " ".join(map(str, numbered)),
            "step_pattern": " | ".join(map(str, numbered)),
            "needs": "\n".join(
                f"            {number}) {needs[number]} ;;" for number in needs if needs[number]
            ),
            "sources": sources,
            "isolated": any(not pin.compiles_cuda for pin in built),
            "compiles": any(pin.compiles_cuda for pin in built),
            "commits": any(pin.kind == "git" for pin in built),
            "checkouts": any(pin.kind == "checkout" for pin in built),
            "capabilities": ";".join(capabilities) or "8.0;9.0",
            "flash_attn_sms": ";".join(sms(facts)),
        },
    )


def title(step: Step) -> str:
    """What the step installs. It holds package names alone, so it is safe in a comment."""
    if step.kind == "wheel":
        return "The wheels, by hash"
    origin = {"source": "from source, by hash", "git": "from a git commit", "checkout": "from the checkout"}
    return f"{step.names} {origin[step.kind]}{', compiled with nvcc' if step.compiles_cuda else ''}"


def quoted(text: str) -> str:
    """One word for the shell, on one line: a second line would be a second requirement or section."""
    if not text.isprintable():
        raise InputError(f"{text!r} has a control character, so it cannot be written into a lock")
    return shlex.quote(text)


def _needs(step: Step) -> Iterator[str]:
    if step.kind == "git":
        yield "need_git"
    if step.kind == "checkout":
        yield f"need_project {_folder(step.pins[0])}"
    if step.compiles_cuda:
        yield "need_nvcc"


def _function(number: int, step: Step, sources: Sequence[str], locked: Collection[str]) -> str:
    commands = _wheels(sources) if step.kind == "wheel" else _build(step, locked)
    body = "".join(f"    {line}\n" for line in (f"announce {quoted(title(step))}", *commands))
    return f"step_{number}() (\n{body})\n"


def _wheels(sources: Sequence[str]) -> Iterator[str]:
    if sources:
        yield f'pins except {quoted(" ".join(sources))} >"$scratch/step.txt"'
    file = "$scratch/step.txt" if sources else f"$lock/{REQUIREMENTS}"
    yield f'run_installer --require-hashes -r "{file}"'


def _build(step: Step, locked: Collection[str]) -> Iterator[str]:
    pin = step.pins[0]
    # Without isolation the build sees the lock's own releases, which it must not replace.
    tools = [one for one in pin.build_requires if not (pin.compiles_cuda and one.name in locked)]
    yield from _written(tools, "build.txt")
    command = "compile" if pin.compiles_cuda else "build"
    if pin.kind == "checkout":
        for variable in filter(None, (_VERSION_FROM_GIT.get(one.name) for one in pin.build_requires)):
            yield f"[ -e .git ] || export {variable}={quoted(pin.version or '0.0.0')}"
        yield f"cd {_folder(pin)}"  # the installers would read extras or a fragment in a path
        yield f"{command}{' --editable' if pin.editable else ''} ."
        return
    file = f"$lock/{FLASH_ATTN}" if file_of(pin) == FLASH_ATTN else "$scratch/step.txt"
    if file_of(pin) == REQUIREMENTS:
        yield f'pins only {quoted(" ".join(one.name for one in step.pins))} >"{file}"'
    elif file_of(pin) is None:
        yield from _written([pin], "step.txt")  # only in a file do the installers expand ${TOKEN}
    yield f'{command}{" --require-hashes" if pin.kind == "source" else ""} -r "{file}"'


def _written(pins: Sequence[Pin], name: str) -> Iterator[str]:
    """The command that writes a requirements file, with each pin on one line."""
    if not pins:
        yield f': >"$scratch/{name}"'
        return
    yield "printf '%s\\n' \\"
    for pin in sorted(pins, key=lambda pin: pin.name):
        yield f"    {quoted(' --hash='.join([pin.spec, *pin.hashes]))} \\"
    yield f'    >"$scratch/{name}"'


def _folder(pin: Pin) -> str:
    return quoted("." if pin.path in (None, ".") else f"./{pin.path}")

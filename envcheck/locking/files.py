"""The text of each file in a lock folder."""

from envcheck.locking import flash_attn
from envcheck.locking.dockerfile import FlashBuild, dockerfile
from envcheck.locking.pins import pins_text
from envcheck.locking.search import ResolvedStack
from envcheck.locking.target import comment_on
from envcheck.stages.assembly import standalone_script

REQUIREMENTS = "requirements.txt"
FLASH_ATTN = "flash-attn.txt"
PYLOCK = "pylock.toml"
NAMES = (REQUIREMENTS, "Dockerfile", "verify.py")


def lock_files(stack: ResolvedStack, *, pylock: bool = False) -> dict[str, str]:
    pins = dict(stack.pins)
    files = {}
    build = None
    if (source := pins.get(flash_attn.NAME)) and source.url is None:
        del pins[source.name]
        build = FlashBuild(source.version, flash_attn.sms(stack.facts), source.hashes[0].partition(":")[2])
        files[FLASH_ATTN] = (
            f"# Compiled after {REQUIREMENTS}, with --no-build-isolation.\n{pins_text([source])}"
        )
    if pylock:
        from envcheck.locking.pylock import pylock_text

        files[PYLOCK] = pylock_text(pins.values(), stack.options, dated=not stack.resolution.undated)
    header = (
        f"# Written by envcheck for {comment_on(stack.facts)}.\n"
        f"# Install with `uv pip sync {REQUIREMENTS}` or `pip install --no-deps -r {REQUIREMENTS}`.\n"
    )
    texts = (
        header + pins_text(pins.values()),
        dockerfile(stack.facts, flash_attn=build),
        standalone_script(),
    )
    return dict(zip(NAMES, texts, strict=True)) | files

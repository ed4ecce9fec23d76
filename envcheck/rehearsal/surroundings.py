"""The sandbox for one attempt: its variables, its limits, and the folders that it must show."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from envcheck.probe.host import usable_ram
from envcheck.probe.interpreter import Interpreter
from envcheck.rehearsal import credentials
from envcheck.rehearsal.kit import Kit
from envcheck.rehearsal.request import Launch, Request
from envcheck.sandbox.spec import Spec

_MOST_MEMORY = 32 * 2**30
# They lead to things outside the sandbox, or describe this machine and not the one stood in for.
_DROPPED = re.compile(
    r"(?i:(?:https?|all|no)_proxy)|SSH_AUTH_SOCK|DOCKER_HOST|RAY_ADDRESS|DISPLAY|DBUS_\w+|XDG_RUNTIME_DIR"
    r"|CUDA_VISIBLE_DEVICES|PYTHONDONTWRITEBYTECODE|TMP|TEMP|TMPDIR|OLDPWD|_"
)
_SET = {"PYTHONUNBUFFERED": "1", "UV_NO_SYNC": "1", "UV_OFFLINE": "1", "NO_COLOR": "1"}
# The sandbox has its own of these folders. An entry of one is shown only if the run names it.
PRIVATE_ENTRY = re.compile(r"(?<![\w.}-])(?:/tmp|/dev/shm|/run)/[\w.@+-]+")
_SETTINGS_FILES = ("*.sh", "*.py", "*.yaml", "*.yml", "*.json")
_MOST_FILES, _MOST_BYTES = 300, 2**17


def search_path(python: Path) -> str:
    return os.pathsep.join([str(python.parent), *os.get_exec_path()])


def sandbox_for(request: Request, launch: Launch, interpreter: Interpreter, kit: Kit) -> Spec:
    given = {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)}
    given = credentials.without_credentials(given)
    given.update(_SET, PATH=search_path(request.python), PWD=str(launch.folder))
    if (interpreter.prefix / "pyvenv.cfg").exists():
        given["VIRTUAL_ENV"] = str(interpreter.prefix)

    sites = list(dict.fromkeys(_site_folders(interpreter, launch.folder)))
    files = kit.start_files(sites, isolated=request.isolated)
    if request.isolated:
        files.update(credentials.dotenv_files(launch.folder))
    writable = [launch.folder, Path.home(), kit.folder, *sites]
    places = [*writable, *launch.files, request.python, *map(Path, interpreter.sys_path)]
    # A project may lie in /tmp itself.
    is_private = str(launch.folder) in ("/tmp", "/dev/shm")
    places += [entry for entry in launch.folder.iterdir() if is_private or entry.is_symlink()]
    texts = [
        *(str(form) for place in places for form in (place.absolute(), place.resolve())),
        *launch.command,
        *given.values(),
        *request.settings.fetched.values(),
        *_settings_texts(launch),
    ]
    named = {entry for text in texts for entry in PRIVATE_ENTRY.findall(text)} - {"/tmp/ray"}
    memory = min((usable_ram() or _MOST_MEMORY) * 3 // 4, _MOST_MEMORY)
    return Spec(
        command=list(launch.command),
        folder=str(launch.folder),
        variables=kit.variables(given),
        memory_bytes=memory * 2 // 3,
        layer_bytes=memory // 3,
        kept=[*map(str, writable), *named],
        pipes=[str(kit.events)],
        files=files,
        hidden=credentials.credential_files(),
        isolated=request.isolated,
    )


def _site_folders(interpreter: Interpreter, project: Path) -> Iterator[Path]:
    """Of the chosen environment, and of those that the script might activate."""
    for entry in map(Path, interpreter.sys_path):
        if entry.name in ("site-packages", "dist-packages") and entry.is_dir():
            yield entry
    prefixes = [config.parent for config in project.glob("*/pyvenv.cfg")]
    with suppress(OSError):
        prefixes += map(Path, (Path.home() / ".conda/environments.txt").read_text().splitlines())
    for prefix in prefixes:
        yield from (site.resolve() for site in prefix.glob("lib/python3*/site-packages"))


def _settings_texts(launch: Launch) -> Iterable[str]:
    nearby = (
        path
        for depth in ("", "*/", "*/*/")
        for kind in _SETTINGS_FILES
        for path in launch.folder.glob(depth + kind)
    )
    for path in (*launch.files, *islice(nearby, _MOST_FILES)):
        with suppress(OSError):
            if path.is_file():
                with path.open(errors="replace") as file:
                    yield file.read(_MOST_BYTES)

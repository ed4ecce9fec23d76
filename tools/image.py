"""Build a lock folder's Dockerfile with no container registry, and run its verify.py in the image.

    python -m tools.image LOCK WORK [--toolkit FOLDER] [-- --stage grpo-step]

The base is a stand-in: Debian 12 from debootstrap, whose Python is 3.11. It needs root, buildah, debootstrap
and iproute2. WORK takes about four times the size of the image: delete it afterwards.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

from envcheck.locking import record
from envcheck.locking.fresh_install import repository_root
from envcheck.stages.image import context_arguments

BASE, TOOLKIT, IMAGE = "localhost/stand-in:base", "localhost/stand-in:toolkit", "localhost/grpo:latest"


def buildah(*arguments: str | Path) -> str:
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


def use_storage_in(work: Path) -> None:
    """vfs and chroot ask for no kernel feature, so they work inside another container."""
    settings = work / "storage.conf"
    settings.write_text(f'[storage]\ndriver="vfs"\ngraphroot="{work}/images"\nrunroot="{work}/run"\n')
    os.environ.update(CONTAINERS_STORAGE_CONF=str(settings), BUILDAH_ISOLATION="chroot")


def make_base(root: Path, mirror: str) -> None:
    """What python:3.11-slim-bookworm offers: Python with venv and headers, and no compiler."""
    if not root.exists():
        include = "--include=ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", include, "bookworm", root, mirror], check=True)
    container = buildah("from", "scratch")
    buildah("add", container, root, "/")
    install = "apt-get update && apt-get install -y --no-install-recommends python3.11-venv libpython3.11-dev"
    buildah("run", container, "--", "sh", "-c", install)
    buildah("config", "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, BASE)


def make_toolkit(source: Path, folder: str) -> None:
    container = buildah("from", "--pull-never", BASE)
    buildah("add", container, source, folder)
    buildah("commit", "--rm", container, TOOLKIT)


def build(lock: Path, work: Path) -> None:
    options = [f"--build-arg=BASE={BASE}", f"--build-arg=TOOLKIT={TOOLKIT}"]
    if bundle := os.environ.get("PIP_CERT"):
        (work / "pip.conf").write_text("[global]\ncert = /run/secrets/ca\n")
        options += [f"--secret=id=pip.conf,src={work}/pip.conf", f"--secret=id=ca,src={bundle}"]
    root = repository_root(lock, record.read_record(lock))
    command = [
        "buildah",
        "bud",
        "--pull-never",
        *options,
        "--tag",
        IMAGE,
        *context_arguments("buildah", lock, root),
    ]
    subprocess.run(command, env=os.environ | {"TMPDIR": str(work)}, check=True)  # for pip's cache mount


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lock", type=Path, help="a lock folder for Python 3.11")
    parser.add_argument("work", type=Path)
    parser.add_argument("options", nargs="*", help="for verify.py, after --")
    parser.add_argument("--toolkit", type=Path, help="a CUDA toolkit, if the Dockerfile copies one")
    parser.add_argument("--mirror", default="http://deb.debian.org/debian")
    given = parser.parse_intermixed_args()

    text = (given.lock / "Dockerfile").read_text()
    cuda = re.search(r"/usr/local/cuda-[\d.]+", text)
    if "python3.11 -m venv" not in text:
        parser.error("the stand-in base has Python 3.11, so lock with --python-version 3.11")
    if cuda and not given.toolkit:
        parser.error(f"the Dockerfile copies {cuda[0]}; pass --toolkit with a folder to stand in for it")
    work = given.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    use_storage_in(work)
    if BASE not in buildah("images", "--format", "{{.Name}}:{{.Tag}}").split():
        make_base(work / "rootfs", given.mirror)
    if cuda:
        make_toolkit(given.toolkit, cuda[0])
    build(given.lock, work)
    container = buildah("from", "--pull-never", IMAGE)
    script = ["python", "/opt/envcheck/verify.py", *given.options]
    return subprocess.call(
        [
            "unshare",
            "--net",
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "sh",
            "buildah",
            "run",
            container,
            "--",
            *script,
        ]
    )


if __name__ == "__main__":
    sys.exit(main())

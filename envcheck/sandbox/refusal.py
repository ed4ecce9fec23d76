"""Why this host gives no sandbox, and the way on."""

import os
import platform
import re
from pathlib import Path

from envcheck.errors import InputError

_LAST_RESORT = "On a throwaway machine, --no-sandbox runs the script with nothing to hold it back."


def no_sandbox(reason: str) -> InputError:
    return InputError(
        f"no sandbox, so nothing was run: {reason.strip()}\n{way_on(Path('/'))}\n{_LAST_RESORT}"
    )


def way_on(root: Path) -> str:
    """The advice for the host whose file system is at `root`."""
    if platform.system() != "Linux":
        return "A rehearsal needs Linux. Run it in a Linux virtual machine, or on the cluster."
    if any((root / marker).exists() for marker in (".dockerenv", "run/.containerenv")) or (
        "KUBERNETES_SERVICE_HOST" in os.environ
    ):
        return (
            "This is a container. Start it with --security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined, or rehearse on its host."
        )
    if _setting(root, "kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            "Ubuntu's AppArmor denies user namespaces. Allow them until the next boot with: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    for name, allowing in (("kernel/unprivileged_userns_clone", 1), ("user/max_user_namespaces", 15000)):
        if _setting(root, name) == "0":
            return (
                "User namespaces are switched off here. Try a compute node, where they often are not "
                f"(srun envcheck rehearse ...), or ask for: sysctl {name.replace('/', '.')}={allowing}"
            )
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 11):
        return f"Linux lets users mount overlays from 5.11 on, and this is {platform.release()}."
    return (
        "The sandbox needs util-linux's unshare, user namespaces and overlays. On a cluster, try a compute "
        "node (srun envcheck rehearse ...), or copy the project to a local disk."
    )


def _setting(root: Path, name: str) -> str | None:
    path = root / "proc/sys" / name
    return path.read_text().strip() if path.exists() else None

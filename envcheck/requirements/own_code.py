"""What a repository's own code says of the stack that it needs."""

from dataclasses import replace
from pathlib import Path

from envcheck.records.installs import InstallPlan
from envcheck.records.repository import OwnCode
from envcheck.requirements.entry_points import entry_points
from envcheck.requirements.own_imports import follow_imports
from envcheck.requirements.paths import shortest
from envcheck.requirements.project_files import read_project
from envcheck.requirements.source_tree import SourceTree
from envcheck.requirements.vllm_gate import accepted_vllm


def read_own_code(folder: Path, plan: InstallPlan) -> OwnCode:
    """Of the repository in `folder`, once `plan` has installed it. Nothing of it is run."""
    folder = shortest(folder)
    tree = SourceTree(folder, (one.folder for step in plan.steps for one in step.local))
    project = read_project(folder)
    found = follow_imports(tree, entry_points(tree, project.scripts if project else ()))
    # verl's workers import this module late, so no walk from the entry point is sure to reach it.
    installed = (root / "verl/third_party/vllm/__init__.py" for root in tree.import_roots)
    vendored = (one for one in tree.files if one.match("verl/third_party/vllm/__init__.py"))
    gate = next((one for one in installed if one.is_file()), None)
    if gate is None and "verl" not in found.imports:
        tops = {Path(name) for name in found.sources}
        gate = next((one for one in vendored if one.parents[2] / "__init__.py" in tops), None)
    texts = {**found.sources, **({str(gate): tree.text(gate)} if gate else {})}
    bounds = (accepted_vllm(text, file) for file, text in texts.items() if "version" in text)
    return replace(found, constraints=tuple(filter(None, bounds)))

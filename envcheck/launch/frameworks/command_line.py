"""The options of a command that takes flags, on top of those in the recipe that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from envcheck.launch.configs import top_level
from envcheck.launch.documents import Document
from envcheck.launch.files import Files
from envcheck.launch.flags import Arguments, read_flags
from envcheck.launch.launchers import Launch
from envcheck.records.run import Run, Setting


@dataclass(frozen=True)
class Training:
    run: Run
    arguments: Arguments = field(default_factory=Arguments)
    accelerate_flags: Mapping[str, Setting] | None = None  # those that a framework's program hands on
    relaunch: Launch | None = None  # the launcher that a framework's program runs in its own place


def read_flags_and_recipe(launch: Launch, files: Files) -> Training:
    arguments = read_flags(launch.arguments)
    recipe, recipe_seen = find_recipe(launch, arguments, files)
    options, variables = recipe_options(recipe)
    options |= {name: flag for name, flag in arguments.options.items() if name != "config"}
    run = Run(
        options=options,
        options_whole=arguments.whole and recipe_seen,
        open_ended=arguments.open_ended and recipe_seen,
        variables=variables,
    )
    return Training(run, arguments)


def as_own_program(training: Training, framework: str, entry: str) -> Training:
    """The framework's own program runs, so no script of the user's adds options."""
    run = replace(training.run, framework=framework, entry=entry, own_options=frozenset())
    return replace(training, run=run)


def find_recipe(launch: Launch, arguments: Arguments, files: Files) -> tuple[Document | None, bool]:
    """The recipe, and whether every one that is named was found."""
    positional = (
        word.text for word in arguments.positional if word.text.endswith((".yaml", ".yml", ".json"))
    )
    name = arguments.text("config") or next(positional, None)
    if name is None:
        return None, True
    given = files.of_kind("recipe")
    recipe = files.find(name, launch.command.location.file) or (given[0] if len(given) == 1 else None)
    if recipe is None or (recipe.text and not recipe.keys):
        files.miss(name, launch.command.location)
    return recipe, bool(recipe and recipe.keys)


def recipe_options(recipe: Document | None) -> tuple[dict[str, Setting], dict[str, Setting]]:
    """Its options, and the variables in its `env`."""
    keys = recipe.keys if recipe else {}
    variables = {
        key[4:]: replace(item, name=key[4:], value=str(item.value))
        for key, item in keys.items()
        if key.startswith("env.")
    }
    return top_level({key: item for key, item in keys.items() if not key.startswith("env.")}), variables


def nested_options(recipe: Document | None) -> dict[str, Setting]:
    """For a config with tables of options: each table as a whole, and each of its keys by dotted name."""
    return {**top_level(recipe.keys), **recipe.keys} if recipe else {}


def script_of(launch: Launch, files: Files) -> Document | None:
    """The Python file that the command runs, if it is in sight."""
    path = launch.program.replace(".", "/") + ".py" if launch.is_module else launch.program
    beside = launch.command.location.file
    document = files.find(path, beside)
    if launch.is_module:
        package_main = path.removesuffix(".py") + "/__main__.py"
        candidates = (f"src/{path}", package_main, f"src/{package_main}")
        document = document or next(
            filter(None, (files.find_exactly(each, beside) for each in candidates)), None
        )
    return document if document and document.kind == "python" else None

"""Take each step that a run will take, and note those that cannot succeed."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from envcheck.diagnose.import_proof.arguments import argument_error
from envcheck.diagnose.import_proof.guards import Guards, Truth
from envcheck.diagnose.import_proof.members import Body, is_trainer, look_up
from envcheck.diagnose.import_proof.resolver import UNKNOWN, Found, Resolver
from envcheck.diagnose.import_proof.stack import PythonStack
from envcheck.interfaces.python.record import Step, split, top
from envcheck.interfaces.python.scope import COVERED, FOLLOWED, SCRIPTS, is_read_whole

# Methods that every training run calls, whatever conditions on the data their callers wrap them in.
_EVERY_RUN = {
    "__post_init__",
    "_build_model_optimizer",
    "_compute_loss",
    "_generate_and_score_completions",
    "_get_dataloader",
    "_get_train_sampler",
    "_inner_training_loop",
    "_maybe_log_save_evaluate",
    "_prepare_inputs",
    "_run_epoch",
    "_wrap_model",
    "compute_loss",
    "create_optimizer",
    "get_batch_samples",
    "get_train_dataloader",
    "log",
    "training_step",
}
# What verl calls on a new worker or engine, and OpenRLHF on its strategy.
_SETS_UP = ("init_model", "initialize", "setup_distributed")


class Start(NamedTuple):
    """Where a walk begins: an entry point, or a user's script."""

    label: str
    steps: Sequence[Step]
    certainty: Truth = Truth.YES


class FailedStep(NamedTuple):
    kind: Literal["package", "name", "call"]
    body: Body
    step: Step
    found: Found  # what is absent, or what is called
    certainty: Truth
    argument_error: str = ""
    start: str = ""  # the label of the Start that led here
    doubt: str = ""  # why a failure that the source shows may yet not occur


class Walk:
    def __init__(self, stack: PythonStack) -> None:
        self.resolver = Resolver(stack.source)
        self.guards = Guards(stack, self.resolver)
        self.unread: dict[str, None] = {}  # packages that will be imported, and could not be read
        self._stack = stack
        self._reached: dict[Body, Truth] = {}
        self._imported: dict[str, Truth] = {}  # the imports that succeeded
        self._waiting: deque[tuple[Body, Truth]] = deque()

    def follow(self, start: Start) -> Iterator[FailedStep]:
        """The failures on the way from `start`. Code that an earlier start reached as surely is skipped."""
        # An entry point that is not there has moved, which is no fault.
        list(self._run(Body(""), start.steps, start.certainty))
        while self._waiting:
            body, certainty = self._waiting.popleft()
            if self._reached[body] is certainty and (source := self._stack.source(top(body.module))):
                for failure in self._run(body, source.steps(body.module, body.name), certainty):
                    yield failure._replace(start=start.label)

    def _run(self, body: Body, steps: Iterable[Step], reached: Truth) -> Iterator[FailedStep]:
        for step in steps:
            certainty = reached if step.guard is True else min(reached, self.guards.holds(step.guard))
            if certainty is Truth.SOME_RUNS and step.target.rpartition(".")[2] in _EVERY_RUN:
                certainty = reached
            if certainty <= Truth.UNDECIDED:
                continue
            if step.action == "import" and self._imported.get(step.target, Truth.NO) >= certainty:
                continue
            take = self._import if step.action == "import" else self._use
            if failure := take(body, step, certainty):
                yield failure

    def _reach(self, body: Body, certainty: Truth) -> bool:
        """Queue a body to be run. False if it was already reached as surely."""
        if self._reached.get(body, Truth.NO) >= certainty:
            return False
        self._reached[body] = certainty
        self._waiting.append((body, certainty))
        return True

    def _import(self, body: Body, step: Step, certainty: Truth) -> FailedStep | None:
        package = top(step.target)
        if package not in (top(body.module), SCRIPTS):
            if self._stack.installed(package) is False:
                return FailedStep("package", body, step, UNKNOWN._replace(module=package), certainty)
            if (found := self.resolver.resolve(step.target)).kind == "absent":
                return FailedStep("name", body, step, found, certainty)
        self._imported[step.target] = certainty
        if not self._stack.source(package):
            if package in COVERED and certainty is Truth.YES:
                self.unread[package] = None
        elif package in FOLLOWED:
            self._load(step.target, certainty)
        elif not body.module:
            self._reach(Body(split(step.target)[0]), certainty)
        return None

    def _load(self, target: str, certainty: Truth) -> None:
        """Run a module and its parents, and whatever a lazy name in it stands for."""
        module, name, _ = split(target)
        lazy = self.resolver.own(module, name) if name else UNKNOWN
        while module and self._reach(Body(module), certainty):
            module = module.rpartition(".")[0]
        if lazy.kind == "lazy" and self._imported.get(lazy.definition.value, Truth.NO) < certainty:
            self._imported[lazy.definition.value] = certainty
            self._load(lazy.definition.value, certainty)

    def _use(self, body: Body, step: Step, certainty: Truth) -> FailedStep | None:
        instance, found = look_up(step.target, body, self.resolver)
        if found.kind == "absent":
            return FailedStep("name", body, step, found, certainty)
        if found.kind == "class" and step.arguments:
            instance, found = found, self.resolver.constructor(found)
            self._call_usual_methods(instance, certainty)
        if found.kind != "function":
            return None
        if step.arguments or instance is not UNKNOWN:  # a method that is only read is being handed on
            self._enter(found, instance, certainty)
        wrong = argument_error(step, body, found, instance, self.resolver)
        return FailedStep("call", body, step, found, certainty, wrong) if wrong else None

    def _call_usual_methods(self, instance: Found, certainty: Truth) -> None:
        """The walk does not know variables' types, so it assumes the usual calls on a new object."""
        lineage = self.resolver.lineage(instance)
        usual = ("train",) if is_trainer(lineage) else _SETS_UP
        for method in ("__post_init__", *usual):
            self._enter(self.resolver.member(lineage, method), instance, certainty)

    def _enter(self, function: Found, instance: Found, certainty: Truth) -> None:
        if function.kind == "function" and is_read_whole(function.module):
            owner = f"{instance.module}:{instance.name}" if instance.kind == "class" else ""
            self._reach(Body(function.module, function.name, owner), certainty)

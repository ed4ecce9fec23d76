"""Bash's simple commands: assignments, built-ins, other scripts, and the programs that we look for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile

from tree_sitter import Node

from envcheck.records.run import Location, ScriptMistake
from envcheck.shell import slurm
from envcheck.shell.command import Command, program_name
from envcheck.shell.continuations import mend
from envcheck.shell.expansion import expand_text
from envcheck.shell.finder import Finder, Script
from envcheck.shell.grammar import syntax_mistake
from envcheck.shell.statements import MAX_STEPS, Leave, Statements, Status
from envcheck.shell.syntax import ScriptTree, first_error, parse_shell
from envcheck.shell.values import ARGUMENTS, HOLE, LINE_END, Word, is_blank
from envcheck.shell.variables import Variable, Variables

_MAX_DEPTH = 20
SYNTAX_MISTAKES = ("unclosed", "unexpected", "unread")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_BASH_SHEBANG = re.compile(r"#!.*\b(?:ba|da)?sh\b")
_LAST_LINE = re.compile(rb"^exit(?: \d+)?$", re.MULTILINE)
_SHELLS = ("bash", "sh", "zsh")
_SCRIPTS = (".sh", ".slurm", ".sbatch")
_REPLICATORS = ("srun", "mpirun", "mpiexec")
_WRAPPER = re.compile(
    r"srun|mpirun|mpiexec|nohup|time|exec|env|setsid|stdbuf|timeout|nice|taskset|numactl|sudo|unbuffer"
    r"|uv|poetry|pdm|pixi|conda|mamba|micromamba|singularity|apptainer|docker"
)
# A wrapper's words whose next word is a name of something, which may be that of a program too.
_BEFORE_A_NAME = re.compile(r"-n|--name|--extra|--with|--group|--python|-J|--job-name|activate")
# A variable that a wrapper's flag sets: --env=NAME=0, --export=ALL,NAME=0.
_FLAG_FOR_GPUS = re.compile(r"--(?:env|export)=.*CUDA_VISIBLE_DEVICES|--env-file")
# Sourcing one of these sets up a shell, not a run.
_SHELL_SETUP = re.compile(r"activate|conda\.sh|\.?(?:bashrc|zshrc|(?:bash_)?profile)|set_env\.sh|modules\.sh")
# How OpenRLHF's examples put a command's arguments into a variable.
_READ_ALL = re.compile(r"""read +(?:-r +-d|-rd) *(?:''|"") +(\w+)""")
_SHELL_ON_INPUT = re.compile(r"(?:\S*/)?(?:ba|z)?sh(?: +-\w+)*")
_SHELL_HOOK = re.compile(r"eval .*\b(?:conda|mamba|micromamba|pyenv|spack)\b")


class Shell(Statements):
    def __init__(self, files: Finder, programs: re.Pattern[str]) -> None:
        """Commands whose program matches `programs` are kept in `commands`."""
        super().__init__(Variables(files.live))
        self.files = files
        self.programs = programs
        self.commands: list[Command] = []
        self.mistakes: dict[ScriptMistake, None] = {}
        self._pending: dict[Location, ScriptMistake] = {}  # a mistake counts once its command is reached
        self._scripts: list[Script] = []
        self._locals: list[dict[str, Variable | None]] = []
        self._trailing: dict[Node, list[Node]] = {}  # a command's arguments that follow a redirection
        self._depth = 0
        self._replicated = False  # inside srun or mpirun

    def source_script(self, script: Script) -> None:
        if script in self._scripts:
            return
        file = str(script.path)
        text, mistakes = mend(script.shell or script.text, file)
        self.mistakes |= {mistake: None for mistake in mistakes if mistake.kind == "crlf"}
        self._pending |= {mistake.location: mistake for mistake in mistakes}
        if mistake := _rejection(script, text):
            self.mistakes[mistake] = None
        self.mistakes |= dict.fromkeys(slurm.allocate(text, file, self.variables))
        self._scripts.append(script)
        try:
            self._run(ScriptTree(file, f"{text}\n\n".encode()))
        finally:
            self._scripts.pop()

    @contextmanager
    def child(self, arguments: Sequence[Word] | None) -> Iterator[None]:
        """A new shell, which sees only what is exported. None for arguments that are not known."""
        parent = self.variables.table, self.variables.export_all, self.variables.unseen, self.functions
        self.variables.table, self.variables.export_all = self.variables.inherited(), False
        self.functions = {}
        self.variables.table.pop("@", None)
        if arguments is not None:
            self.variables.table["@"] = Variable(tuple(arguments), Location(self.source.file))
        try:
            with suppress(Leave), self.scope_of("exit", "return"):
                yield
        finally:
            self.variables.table, self.variables.export_all, self.variables.unseen, self.functions = parent

    def _run(self, source: ScriptTree, node: Node | None = None) -> Status:
        if self._depth > _MAX_DEPTH or (self._depth and self.steps > MAX_STEPS):
            self.variables.unseen = True
            return None
        outer, self.source = self.source, source
        self._depth += 1
        try:
            with self.scope_of("return"):
                status = self.statement(node or self._parse(source))
                return None if "return" in self.may_have_left else status
        except Leave as leave:
            if leave.args != ("return",):
                raise
            return None
        finally:
            self.source = outer
            self._depth -= 1

    def _parse(self, source: ScriptTree) -> Node:
        root = parse_shell(source.text)
        told = any(
            mistake.location.file == source.file and mistake.kind in SYNTAX_MISTAKES
            for mistake in self.mistakes
        )
        if root.has_error and not told:
            error = first_error(root)
            if not _LAST_LINE.search(source.text, 0, error.start_byte):
                self.mistakes[ScriptMistake("unread", source.at(error))] = None
        return root

    def simple(self, node: Node) -> Status:
        for row in range(node.start_point[0], node.end_point[0] + 1):
            if mistake := self._pending.get(Location(self.source.file, row + self.source.first_line)):
                self.mistakes[mistake] = None
        match node.type:
            case "variable_assignment":
                self._assign(node)
            case "declaration_command":
                self._declare(node)
            case "unset_command":
                for word in self.expanded(node.named_children):
                    self.variables.unset(word.text, word.location)
            case "redirected_statement":
                return self._redirected(node)
            case "command":
                return self._command(node, self._trailing.pop(node, []))
        return True

    def _assign(self, node: Node, *, export: bool = False) -> None:
        target, value = node.children[0], node.child_by_field_name("value")
        name, at = self.source.text_of(target).partition("[")[0], self.source.at(node)
        appends = any(child.type == "+=" for child in node.children)
        earlier = self.variables.table.get(name) if appends else None
        if target.type == "subscript":
            self.variables.assign(name, HOLE, at)
        elif value and value.type == "array":
            elements = self.expanded(value.children[1:-1])
            if any(re.match(r"\[\w+\]=", word.text) for word in elements):
                elements = [Word(HOLE, at)]  # an associative array
            self.variables.assign_array(name, [*(earlier.words if earlier else ()), *elements], at)
        else:
            text = expand_text(self.source.text_of(node).partition("=")[2], at, self.variables)
            self.variables.assign(name, (earlier.text if earlier else "") + text, at, export=export)

    def _declare(self, node: Node) -> None:
        keyword = node.children[0].type
        flags = "".join(
            self.source.text_of(child)
            for child in node.named_children
            if self.source.text_of(child).startswith("-")
        )
        export = keyword == "export" or "x" in flags
        for child in node.named_children:
            name = re.split(r"\+?=", self.source.text_of(child))[0]
            if keyword in ("local", "declare") and self._locals:
                self._locals[-1].setdefault(name, self.variables.table.get(name))
            if child.type == "variable_assignment":
                self._assign(child, export=export)
                continue
            for word in self.expanded([child]):
                if assignment := _ASSIGNMENT.fullmatch(word.text):
                    self.variables.assign(assignment[1], assignment[2], word.location, export=export)
                elif is_blank(word.text):
                    self.lose_sight(self.source.text_of(node), word.location)  # export $(cat .env)
                elif export:
                    self.variables.export(word.text)
                elif keyword == "local" or name not in self.variables.table:
                    self.variables.assign_array(name, [], word.location)

    def _redirected(self, node: Node) -> Status:
        body = node.child_by_field_name("body")
        redirects = [child for child in node.named_children if child != body]
        redirects += [inner for each in redirects for inner in each.children if inner.type == "file_redirect"]
        targets = [each.children_by_field_name("destination") for each in redirects]
        heredoc = {part.type: part for each in redirects for part in each.children}
        has_document = {"heredoc_start", "heredoc_body"} <= heredoc.keys()
        if body and self.source.text_of(body) == "cat" and any(targets) and has_document:
            self.write(self.text(next(filter(None, targets))[0]), *self._document(heredoc))
        whole_text = _READ_ALL.fullmatch(self.source.text_of(body)) if body else None
        if whole_text and has_document:
            text, at = self._document(heredoc)
            self.variables.assign(whole_text[1], text.strip(), at)
            return None
        # tree-sitter takes the arguments that follow a redirection for more of its destination.
        # It also hangs the redirections of `a && b > file` on the whole list, though they are b's.
        last = _last_command(body)
        if last:
            self._trailing[last] = [word for destinations in targets for word in destinations[1:]]
        if body and has_document and _SHELL_ON_INPUT.fullmatch(self.source.text_of(body)):
            script = self._document(heredoc)
            with self.child([]):
                self.evaluate(*script)
            return self.usual_status
        status = self.block([body] if body else [])
        # The rest of the line that opens a here-document: cat <<EOF && command
        for redirect in redirects:
            if following := redirect.child_by_field_name("right"):
                if "&&" in heredoc and status:
                    status = self.statement(following)
                else:
                    self.branches([partial(self.statement, following), lambda: None])
        return status

    def _document(self, heredoc: Mapping[str, Node]) -> tuple[str, Location]:
        body = heredoc["heredoc_body"]
        at = self.source.at(body)
        text = " " * body.start_point[1] + self.source.text_of(body)
        if self.source.text_of(heredoc["heredoc_start"]).isidentifier():  # not quoted
            text = expand_text(text, at, self.variables, document=True)
        return text, at

    def _command(self, node: Node, trailing: list[Node]) -> Status:
        if _SHELL_HOOK.match(self.source.text_of(node)):
            return True
        *earlier, last = self.source.commands(node.children)
        for parts in earlier:
            self._prefixed(parts)
        return self._prefixed([*last, *trailing], cut_short=node.has_error)

    def _prefixed(self, parts: list[Node], *, cut_short: bool = False) -> Status:
        assignments = [part for part in parts if part.type == "variable_assignment"]
        words = self._arguments(
            [part for part in parts if part not in assignments and "redirect" not in part.type]
        )
        if cut_short and words:
            words.append(Word(HOLE, Location(self.source.file)))
        if not assignments:
            return self.execute(words)
        names = [self.source.text_of(each.children[0]) for each in assignments]
        before = {name: self.variables.table.get(name) for name in names}
        for assignment in assignments:
            self._assign(assignment, export=bool(words))
        try:
            return self.execute(words)
        finally:
            self._restore(before if words else {})

    def _arguments(self, parts: list[Node]) -> list[Word]:
        words: list[Word] = []
        start = 0
        for end, part in enumerate(parts, 1):
            if written := self.source.range_after(part):
                words += self.expanded(parts[start:end])
                start = end
                if words:
                    redirection = expand_text(written, self.source.at(part), self.variables)
                    words[-1] = replace(words[-1], redirection=redirection)
        return words + self.expanded(parts[start:])

    def _restore(self, saved: dict[str, Variable | None]) -> None:
        for name, variable in saved.items():
            if variable:
                self.variables.table[name] = variable
            else:
                self.variables.table.pop(name, None)

    def execute(self, words: list[Word]) -> Status:
        """Run one command, whose words are already expanded."""
        if not words:
            return True
        name, arguments, at = program_name(words[0]), words[1:], words[0].location
        if words[0].text in self.functions:
            return self._call(words[0].text, arguments, at)
        if _WRAPPER.fullmatch(name):
            return self.isolated(lambda: self._wrapped(name, arguments, at))
        if self.programs.fullmatch(name) or (
            is_blank(name) and arguments and _is_python_target(arguments[0])
        ):
            self.commands.append(
                Command(tuple(words), self.variables.environment(), at, self.certain, self._replicated)
            )
        elif name == "sbatch":
            self.isolated(lambda: self._submit(arguments, at))
        elif name in _SHELLS:
            self._start_shell(arguments, at)
        elif "/" in words[0].text and name.endswith(_SCRIPTS):
            self._start_shell(words, at)
        else:
            return self._builtin(name, arguments, at)
        # What follows `&&` is written for the case that the program works.
        return True

    def _wrapped(self, wrapper: str, words: list[Word], at: Location) -> Status:
        own, command = _split_wrapper(words, self.programs)
        if wrapper == "srun":
            slurm.start_step(own, self.variables)
        if _hides_gpus(wrapper, own):
            self.variables.assign("CUDA_VISIBLE_DEVICES", HOLE, at, export=True)
        for word in own:
            if assignment := _ASSIGNMENT.fullmatch(word.text):
                self.variables.assign(assignment[1], assignment[2], word.location, export=True)
        outer = self._replicated
        one_task = wrapper == "srun" and self.variables.text("SLURM_NTASKS") == "1"
        self._replicated |= wrapper in _REPLICATORS and not one_task
        try:
            return self.execute(command)
        finally:
            self._replicated = outer

    def _submit(self, words: list[Word], at: Location) -> None:
        flags = takewhile(lambda word: not word.text.endswith(_SCRIPTS), words)
        slurm.submit(list(flags), self.variables)
        self._start_shell(words, at)

    def _call(self, name: str, arguments: list[Word], at: Location) -> Status:
        body, source = self.functions[name]
        self._locals.append({"@": self.variables.table.get("@")})
        self.variables.table["@"] = Variable(tuple(arguments), at)
        try:
            return self.usual_status if self._run(source, body) else None
        finally:
            self._restore(self._locals.pop())

    def _start_shell(self, words: list[Word], at: Location) -> None:
        for index, word in enumerate(words):
            if re.fullmatch(r"-\w*c", word.text) and words[index + 1 :]:
                with self.child(words[index + 3 :]):
                    self.evaluate(words[index + 1].text, words[index + 1].location)
                return
            script = None if word.text.startswith("-") else self.files.find_script(word.text, at.file)
            if script:
                with self.child(words[index + 1 :]):
                    if "PWD" in self.variables.table:  # $0 is of use only where folders are followed
                        self.variables.assign("0", str(script.path.absolute()), at)
                    self.source_script(script)
                return
        if named := next((word.text for word in words if not word.text.startswith("-")), None):
            self.miss_script(named, at)

    def write(self, name: str, text: str, at: Location) -> None:
        """The script writes a file, whose text starts at `at`."""
        self.files.write(name, text, at)

    def lose_sight(self, source: str, at: Location) -> None:
        """The command `source` sets variables from something that cannot be read."""
        self.variables.unseen = True

    def miss_script(self, name: str, at: Location) -> None:
        """Another script is started, which cannot be read."""

    def evaluate(self, text: str, at: Location) -> Status:
        """Run text that starts at `at`, as `eval` does."""
        self.variables.unseen |= is_blank(text)
        return self._run(ScriptTree(at.file, text.encode(), at.line or 1))

    def _builtin(self, name: str, words: list[Word], at: Location) -> Status:
        texts = [word.text for word in words]
        match name, texts:
            case (("true" | ":" | "echo" | "printf" | "mkdir" | "sleep"), _):
                return True
            case "false", _:
                return False
            case "test", _:
                return self.test(texts, patterns=False)
            case "exit", [status] if status != "0" and self.certain:
                pass  # a guard that the bare script trips, and that its real caller satisfies
            case (("exit" | "return" | "break" | "continue"), _):
                # A bare `exit` passes on the last status, which after `||` is a failure.
                succeeds = texts == ["0"] or name in ("break", "continue") or (name == "return" and not texts)
                raise Leave(name, failed=not succeeds)
            case (("cd" | "pushd"), [folder]):
                self.files.enter(folder, at)
                return True
            case (("source" | "."), [file, *_]):
                script = self.files.find_script(file, at.file)
                if script:
                    self.source_script(script)
                elif not _SHELL_SETUP.fullmatch(program_name(words[0])):
                    self.lose_sight(f"{name} {file}", at)
                return True
            case "eval", _:
                return self.evaluate(" ".join(word.text if word.certain else HOLE for word in words), at)
            case "set", ["--", *_]:
                self.variables.table["@"] = Variable(tuple(words[1:]), at)
            case "set", [flags, *rest] if "a" in flags or "allexport" in rest:
                self.variables.export_all = flags.startswith("-")
            case "shift", _ if "@" in self.variables.table:
                self._shift(texts[0] if texts else "1", at)
            case (("read" | "mapfile" | "readarray" | "getopts" | "let"), _):
                for variable in re.findall(
                    r"(?<![\w-])[A-Za-z_]\w*", " ".join(text.partition("=")[0] for text in texts)
                ):
                    self.variables.assign(variable, HOLE, at)
        return None

    def _shift(self, count: str, at: Location) -> None:
        arguments = self.variables.table["@"].words
        dropped = arguments[: int(count[:9])] if count.isdecimal() else None
        if dropped is None or any(word.text in (HOLE, ARGUMENTS) for word in dropped):
            self.variables.table["@"] = Variable((Word(HOLE, at),), at)
        else:
            self.variables.table["@"] = Variable(arguments[len(dropped) :], at)


def _last_command(node: Node | None) -> Node | None:
    while node and node.type in ("list", "pipeline", "negated_command") and node.named_children:
        node = node.named_children[-1]
    return node if node and node.type == "command" else None


def _rejection(script: Script, mended: str) -> ScriptMistake | None:
    """What bash would stop at, both in the script as it stands and once its other mistakes are mended."""
    file = str(script.path)
    mistake = syntax_mistake(mended, file)
    if mistake is None or syntax_mistake(LINE_END.sub("\n", script.shell or script.text), file) is None:
        return None
    if script.text.startswith("#!"):
        for_bash = bool(_BASH_SHEBANG.match(script.text))
    else:  # anything else may be an excerpt, a notebook's cells, or another shell's
        for_bash = script.path.suffix in (".sh", ".bash", ".sbatch", ".slurm", ".pbs")
    return (
        mistake if for_bash and "expand_aliases" not in mended else ScriptMistake("unread", mistake.location)
    )


def _split_wrapper(words: list[Word], programs: re.Pattern[str]) -> tuple[list[Word], list[Word]]:
    """A wrapper's own words, and the command that it starts."""
    for index, word in enumerate(words):
        name = program_name(word)
        previous = words[index - 1].text if index else ""
        if previous in ("install", "add", "pip"):
            break
        if _ASSIGNMENT.fullmatch(word.text) or _BEFORE_A_NAME.fullmatch(previous):
            continue
        if programs.fullmatch(name) or _WRAPPER.fullmatch(name) or name in _SHELLS or name.endswith(".sh"):
            return words[:index], words[index:]
        if name.endswith(".py"):
            return words[:index], [replace(word, text="python"), *words[index:]]
    return words, []


def _hides_gpus(wrapper: str, words: list[Word]) -> bool:
    """Whether its command may see only some of the GPUs, and under other numbers."""
    if any(_FLAG_FOR_GPUS.match(word.text) for word in words):
        return True
    flags = " ".join(word.text for word in words)
    if wrapper == "docker":
        return not re.search(r"""--gpus[= ]["']?all\b|NVIDIA_VISIBLE_DEVICES=all\b|gpu=all\b""", flags)
    return wrapper in ("singularity", "apptainer") and "--nvccli" in flags


def _is_python_target(word: Word) -> bool:
    return word.text in ("-m", "-u") or word.text.endswith(".py")

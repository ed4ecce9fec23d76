"""Bash's compound statements. Where a condition is unknown, every branch is walked and the results merged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Final, Literal

from tree_sitter import Node

from envcheck.shell import conditions
from envcheck.shell.arithmetic import calculate
from envcheck.shell.expansion import expand, expand_pattern, expand_text, matches
from envcheck.shell.syntax import ScriptTree, leaves_of_test
from envcheck.shell.values import HOLE, HOLES, Word, is_known
from envcheck.shell.variables import Variables

# Whether a command succeeds. One that is presumed to lets `&&` go on, but does not decide an `if` or `||`.
Status = bool | Literal["presumed"] | None
PRESUMED: Final = "presumed"

# Past this many statements, loops are no longer unrolled, nor functions and other scripts entered.
MAX_STEPS = 20_000
_MAX_PASSES = 8
_ASSIGNING = {"=", "-=", "*=", "/=", "++", "--"}


class Leave(Exception):
    """`exit`, `return`, `break` or `continue`, which is its argument."""

    def __init__(self, keyword: str, *, failed: bool = False) -> None:
        super().__init__(keyword)
        self.failed = failed


class Statements(ABC):
    usual_status: Status = None  # of a statement whose status is not worked out
    tests_unset_as_empty = True  # False: a test of a variable that the script never sets is undecided

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.source = ScriptTree("", b"")
        self.functions: dict[str, tuple[Node, ScriptTree]] = {}
        self.certain = True
        self.may_have_left: set[str] = set()  # the keywords by which an earlier branch may have skipped this
        self.steps = 0

    @abstractmethod
    def simple(self, node: Node) -> Status:
        """A command, an assignment or a declaration, with its redirections."""

    def expanded(self, nodes: Iterable[Node]) -> list[Word]:
        written = self.source.words(node for node in nodes if node.type != "comment")
        return [word for raw, at in written for word in expand(raw, at, self.variables)]

    def text(self, node: Node) -> str:
        return expand_text(self.source.text_of(node), self.source.at(node), self.variables)

    def block(self, nodes: Iterable[Node]) -> Status:
        status: Status = True
        for node in nodes:
            if node.is_named and node.type != "comment":
                status = self.statement(node)
        return status

    def statement(self, node: Node) -> Status:
        self.steps += 1
        match node.type:
            case "compound_statement" if self.source.text_of(node).startswith("(("):
                return self._arithmetic(node)
            case "program" | "compound_statement" | "do_group" | "variable_assignments":
                return self.block(node.children)
            case "ERROR":
                self.variables.unseen = True  # what we cannot parse may set anything
                self.block(node.children)
            case "subshell":
                return self.isolated(partial(self.block, node.children))
            case "pipeline":
                statuses = [self.isolated(partial(self.block, [part])) for part in node.named_children]
                return self.usual_status if all(statuses[-1:]) else None
            case "list":
                return self._list(node)
            case "negated_command":
                return conditions.negated(_decided(self.block(node.children)))
            case "test_command":
                return self._test(node)
            case "if_statement":
                self._if(node.children)
                self._note_optional(node)
            case "case_statement":
                self._case(node)
                self._note_optional(node)
            case "for_statement" | "while_statement" | "c_style_for_statement":
                with self.scope_of("break", "continue"):
                    self._loop(node)
            case "function_definition":
                name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
                if name and body:
                    self.functions[self.source.text_of(name)] = (body, self.source)
            case _:
                return self.simple(node)
        return self.usual_status

    @contextmanager
    def scope_of(self, *keywords: str) -> Iterator[None]:
        """A part of the script past whose end these keywords skip nothing."""
        before = set(self.may_have_left)
        try:
            yield
        finally:
            self.may_have_left = before | (self.may_have_left - set(keywords))

    def isolated(self, run: Callable[[], Status]) -> Status:
        """In a subshell, whose variables die with it."""
        before = dict(self.variables.table)
        try:
            with self.scope_of("exit", "return"):
                return run()
        except Leave:
            return None
        finally:
            self.variables.table = before

    def branches(self, runs: Sequence[Callable[[], object]]) -> None:
        before, was_certain = self.variables.table, self.certain
        outcomes, left = [], None
        self.certain = False
        for run in runs:
            self.variables.table = dict(before)
            try:
                run()
            except Leave as leave:
                left = leave
                if not leave.failed:  # a failure ends a run that had already gone wrong
                    self.may_have_left.add(leave.args[0])
                if leave.args == ("exit",):
                    continue
            outcomes.append(self.variables.table)
        self.certain = was_certain
        if left and not outcomes:
            raise left
        self.variables.merge(outcomes)

    def _when(self, holds: Status, then: Callable[[], object], otherwise: Callable[[], object]) -> None:
        if _decided(holds) is None:
            self.branches([then, otherwise])
        else:
            (then if holds else otherwise)()

    def _list(self, node: Node) -> Status:
        left, *rest = (child for child in node.children if child.type != "comment")
        status = self.statement(left)
        is_and = rest[0].type == "&&"
        if status == PRESUMED and is_and:
            following = self.block(rest)
            return PRESUMED if following is True else following
        if _decided(status) is not None:
            return self.block(rest) if status == is_and else status
        results: list[Status] = []
        self.branches([lambda: results.append(self.block(rest)), lambda: None])
        if is_and:
            return None
        # `a || b` works if either does, or if `b` leaves the script.
        return self.usual_status if status or all(results) else None

    def _test(self, node: Node) -> Status:
        if self.source.text_of(node).startswith("(("):
            return self._arithmetic(node)
        patterns = self.source.text_of(node).startswith("[[")
        tokens: list[str] = []
        for raw, at in self.source.words(list(leaves_of_test(node))[1:-1]):
            is_pattern = patterns and tokens[-1:] in (["="], ["=="], ["!="])
            tokens.append((expand_pattern if is_pattern else expand_text)(raw, at, self.variables))
        return self.test(tokens, patterns=patterns)

    def test(self, tokens: Sequence[str], *, patterns: bool) -> bool | None:
        if not self.tests_unset_as_empty:
            tokens = [HOLES.sub(HOLE, token) for token in tokens]
        return conditions.holds(tokens, patterns=patterns)

    def _arithmetic(self, node: Node) -> Status:
        at = self.source.at(node)
        result = calculate(
            expand_text(self.source.text_of(node)[2:-2], at, self.variables), self.variables.text
        )
        if is_known(result):
            return result != "0"
        self._forget_assigned(node)
        return None

    def _if(self, parts: Sequence[Node]) -> None:
        """`parts` start at `if` or `elif`, and run on through the later clauses."""
        kinds = [part.type for part in parts]
        if "then" not in kinds:
            self.block(parts)
            return
        then = kinds.index("then")
        end = next((i for i, kind in enumerate(kinds) if kind in ("elif_clause", "else_clause")), len(parts))
        later = [*parts[end].children, *parts[end + 1 :]] if end < len(parts) else []
        self._when(self.block(parts[:then]), partial(self.block, parts[then:end]), partial(self._if, later))

    def _case(self, node: Node) -> None:
        value = node.child_by_field_name("value")
        subject = self.text(value) if value else HOLE
        possible: list[Callable[[], object]] = []
        for item in (child for child in node.children if child.type == "case_item"):
            patterns = item.children_by_field_name("value")
            verdicts = [
                matches(subject, expand_pattern(*word, self.variables))
                for word in self.source.words(patterns)
            ]
            if True in verdicts or None in verdicts:
                possible.append(
                    partial(self.block, [child for child in item.children if child not in patterns])
                )
            if True in verdicts:
                break
        else:
            possible.append(lambda: None)
        if len(possible) == 1:
            possible[0]()
        else:
            self.branches(possible)

    def _loop(self, node: Node) -> None:
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = self.expanded(node.children_by_field_name("value"))
        listed = all(
            is_known(word.text) and word.certain and not set(word.text) & set("*?{") for word in values
        )
        if variable and body and listed and 0 < len(values) <= _MAX_PASSES and self.steps < MAX_STEPS:
            for word in values:
                self.variables.assign(self.source.text_of(variable), word.text, word.location)
                try:
                    self.statement(body)
                except Leave as leave:
                    if leave.args == ("break",):
                        break
                    if leave.args != ("continue",):
                        raise
            return
        # One pass stands for any number of them, so what a pass assigns is unknown from the start.
        self._forget_assigned(node)
        self.branches(
            [
                partial(self.block, [*node.children_by_field_name("condition"), *filter(None, [body])]),
                lambda: None,
            ]
        )

    def _forget_assigned(self, node: Node) -> None:
        for name in self._assigned(node):
            self.variables.assign(name, HOLE, self.source.at(node))

    def _note_optional(self, node: Node) -> None:
        """A variable that only another branch sets is left empty on purpose."""
        self.variables.optional.update(self._assigned(node))

    def _assigned(self, node: Node) -> Iterator[str]:
        """The variables that are replaced or counted anywhere in a statement, but not those appended to."""
        pending = [node]
        while pending:
            inner = pending.pop()
            pending += (
                inner.named_children if inner.type != "test_command" or inner.children[0].type == "((" else []
            )
            operators = {child.type for child in inner.children}
            counts = "+=" in operators and inner.type != "variable_assignment"
            if counts or operators & _ASSIGNING or inner.type == "for_statement":
                yield from (
                    self.source.text_of(name)
                    for name in inner.named_children[:1]
                    if name.type in ("variable_name", "word")
                )


def _decided(status: Status) -> bool | None:
    return status if isinstance(status, bool) else None

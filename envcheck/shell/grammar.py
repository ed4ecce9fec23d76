"""Whether bash can parse a script: https://www.gnu.org/software/bash/manual/bash.html#Shell-Syntax

tree-sitter cannot tell. It rejects some valid scripts, and takes a stray `fi` for a command. This
follows only what must pair up, and lets anything pass that some setting of bash would take.
"""

import re
from dataclasses import dataclass

from envcheck.records.run import Location, MistakeKind, ScriptMistake

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#.*)?")
_OPERATOR = re.compile(r"\n|;;&?|;&?|&&|\|[|&]?|<<[<-]?|&>>?|>[>|&]|<[>&]|[<>](?!\()|[&()]")
_REDIRECTION = re.compile(r"&?[<>][<>|&-]*")
_BEFORE_A_LIST = re.compile(r"[=?*+@!<>]\(")  # an array, an extended glob or a process substitution
_OPENER = re.compile(r"""\$\(\(|\$[({[']|["'`]""")
_FLAT = {
    "'": re.compile(r"[^']*'"),
    "$'": re.compile(r"(?:[^'\\]|\\.)*'", re.DOTALL),
    "`": re.compile(r"(?:[^`\\]|\\.)*`", re.DOTALL),
}
_QUOTED_IN_PARAMETER = re.compile(r"'[^'\n}]*'")
_END_OF_TEST = re.compile(r"(?<=[\s)])\]\](?![^\s;&|)<>])")
_OPENS_A_STRING = re.compile(r"""(?<=[ =])["'][^\s;)]""")
_ENDS_OF_ITEM = (";;", ";&", ";;&", "esac")
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "}", ")", *_ENDS_OF_ITEM)
_JOINERS = ("&&", "||", "|", "|&")


@dataclass(frozen=True)
class _Token:
    text: str  # empty at the end of the file
    start: int

    @property
    def is_word(self) -> bool:
        return bool(self.text) and not _OPERATOR.fullmatch(self.text)


@dataclass
class _Rejected(Exception):
    kind: MistakeKind
    at: _Token
    missing: str = ""


class _Exit(Exception):
    """Bash parses as it goes, so it never sees what follows."""


def syntax_mistake(text: str, file: str) -> ScriptMistake | None:
    """The first thing that bash would reject, or the point past which we cannot tell."""
    parser = _Parser(text)
    try:
        parser.block(None, "")
    except _Exit:
        return None
    except _Rejected as found:
        stop = parser.runaway if parser.runaway and found.kind != "unread" else found
        at = Location(file, text.count("\n", 0, stop.at.start) + 1)
        return ScriptMistake(stop.kind, at, token=stop.at.text, missing=stop.missing)
    return None


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        # A quote left open takes the next string's opening quote, and the fault only shows further down.
        self.runaway: _Rejected | None = None
        self._ahead: _Token | None = None
        self._documents: list[tuple[_Token, str]] = []

    def block(self, opener: _Token | None, *closers: str, may_be_empty: bool = False) -> _Token:
        """Commands, up to one of `closers`. The last of those is the one to ask for."""
        empty = not may_be_empty and opener is not None
        while (token := self._first_on_a_line()).text and token.text not in _CLOSERS:
            if opener is None and token.text in ("exit", "return") and self._peek().text not in _JOINERS:
                raise _Exit
            self._command(token)
            while self._peek().text in _JOINERS:
                joiner, following = self._next(), self._first_on_a_line()
                if not following.text:
                    raise _Rejected("unclosed", joiner, "a command")
                self._command(following)
            if self._peek().text in (";", "&"):
                self._next()
            empty = False
        if token.text in closers and not empty:
            return token
        if opener and token.text not in closers:
            raise _Rejected("unclosed", opener, f"`{closers[-1]}`")
        raise _Rejected("unexpected", token)

    def _command(self, first: _Token) -> None:
        while first.text in ("!", "time", "-p") and (self._peek().is_word or self._peek().text == "("):
            first = self._next()
        match first.text:
            case "if":
                self._if(first)
            case "while" | "until":
                self.block(first, "do")
                self.block(first, "done")
            case "for" | "select":
                self._for(first)
            case "case":
                self._case(first)
            case "{":
                self.block(first, "}")
            case "(" if self.text.startswith("((", first.start):
                self._enclosed(first, ")")
            case "(":
                self.block(first, ")")
            case "[[":
                self._enclosed(first, "]]")
            case "function":
                self._function(self._next())
            case "coproc":
                raise _Rejected("unread", first)
            case _:
                self._simple(first)
        while _REDIRECTION.fullmatch(self._peek().text):
            self._redirection(self._next())

    def _simple(self, token: _Token) -> None:
        if token.text in _CLOSERS or not (token.is_word or _REDIRECTION.fullmatch(token.text)):
            raise _Rejected("unexpected", token)
        first = token
        while True:
            if not token.is_word:
                self._redirection(token)
            if self._peek().text == "(":
                if "[" in first.text[1:] and "]" not in first.text:
                    raise _Rejected("unread", first)  # a[(i + 1)]=x
                if token is not first:
                    raise _Rejected("unexpected", self._peek())
                self._function(first)
                return
            if not (self._peek().is_word or _REDIRECTION.fullmatch(self._peek().text)):
                return
            token = self._next()

    def _redirection(self, operator: _Token) -> None:
        target = self._next()
        if not target.is_word:
            raise _Rejected("unclosed", operator, "a file name")
        if operator.text in ("<<", "<<-"):
            self._documents.append((operator, re.sub(r"""["'\\]""", "", target.text)))

    def _function(self, name: _Token) -> None:
        if self._peek().text == "(":
            bracket = self._next()
            if self._next().text != ")":
                raise _Rejected(
                    "unread" if self.text[: name.start].rstrip().endswith("function") else "unexpected",
                    bracket,
                )
        body = self._first_on_a_line()
        if not body.text:
            raise _Rejected("unclosed", name, "a body")
        self._command(body)

    def _if(self, opener: _Token) -> None:
        clause = opener
        while clause.text in ("if", "elif"):
            self.block(clause, "then")
            clause = self.block(opener, "elif", "else", "fi")
        if clause.text == "else":
            self.block(opener, "fi")

    def _for(self, opener: _Token) -> None:
        if (variable := self._next()).text == "(":
            self._enclosed(variable, ")")
        token = self._first_on_a_line()
        if token.text == "in":
            while token.is_word:
                token = self._next()
        if token.text in (";", "\n"):
            token = self._first_on_a_line()
        if token.text not in ("do", "{"):
            raise _Rejected("unclosed", opener, "`do`")
        self.block(opener, "done" if token.text == "do" else "}")

    def _case(self, opener: _Token) -> None:
        self._next()
        if self._first_on_a_line().text != "in":
            raise _Rejected("unclosed", opener, "`in`")
        while (token := self._first_on_a_line()).text != "esac":
            while token.is_word or token.text in ("(", "|"):
                token = self._next()
            if token.text != ")":
                raise _Rejected("unclosed", opener, "`esac`")
            if self.block(opener, *_ENDS_OF_ITEM, may_be_empty=True).text == "esac":
                return

    def _first_on_a_line(self) -> _Token:
        while (token := self._next()).text == "\n":
            pass
        return token

    def _peek(self) -> _Token:
        self._ahead = self._ahead or self._scan()
        return self._ahead

    def _next(self) -> _Token:
        token, self._ahead = self._peek(), None
        return token

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.position)
        self.position = match.end() if match else self.position
        return match[0] if match else ""

    def _scan(self) -> _Token:
        self._take(_BLANKS)
        start = self.position
        if operator := self._take(_OPERATOR):
            if operator == "\n":
                self._skip_documents()
            return _Token(operator, start)
        while self.position < len(self.text):
            if bracket := self._take(_BEFORE_A_LIST):
                opener = _Token("(", self.position - 1)
                if bracket[0] in "<>":
                    self.block(opener, ")", may_be_empty=True)
                else:
                    self._enclosed(opener, ")", comments=bracket[0] == "=")
            elif self.text[self.position] in " \t\n;&|()<>":
                break
            else:
                self._step()
        return _Token(self.text[start : self.position].replace("\\\n", ""), start)

    def _skip_documents(self) -> None:
        for operator, delimiter in self._documents:
            indent = r"\t*" if operator.text == "<<-" else ""
            end = re.compile(rf"^{indent}{re.escape(delimiter)}$", re.MULTILINE).search(
                self.text, self.position
            )
            if end is None:
                raise _Rejected(
                    "unread", operator
                )  # bash only warns, and takes the rest of the file for text
            self.position = end.end()
        self._documents = []

    def _step(self, *, quoted: bool = False) -> None:
        """Past one character, or all of the string or substitution that it opens."""
        match = _OPENER.match(self.text, self.position)
        if not match or (quoted and match[0].endswith("'")):
            self.position += 2 if self.text.startswith(("\\", "$$"), self.position) else 1
            return
        opener, self.position = _Token(match[0], match.start()), match.end()
        if opener.text in _FLAT:
            if not self._take(_FLAT[opener.text]):
                raise _Rejected("unclosed", opener, "a closing quote")
        elif opener.text == "$(":
            outer, self._documents = self._documents, []
            self.block(opener, ")", may_be_empty=True)
            self._documents += outer
        elif opener.text == "$((":
            self.position -= 1
            self._enclosed(opener, ")")
        else:
            closer = {'"': '"', "${": "}", "$[": "]"}[opener.text]
            self._enclosed(opener, closer, quoted=quoted or closer == '"')
        spans_lines = self.text.find("\n", opener.start, self.position) >= 0
        if opener.text in "\"'" and spans_lines and _OPENS_A_STRING.match(self.text, self.position - 1):
            self.runaway = self.runaway or _Rejected("unclosed", opener, "a closing quote")

    def _enclosed(self, opener: _Token, closer: str, *, quoted: bool = False, comments: bool = False) -> None:
        while self.position < len(self.text):
            character = self.text[self.position]
            if closer == "]]" and self._take(_END_OF_TEST):
                return
            if character == closer:
                self.position += 1
                return
            if character == "(" and closer == ")":
                self.position += 1
                self._enclosed(opener, closer, comments=comments)
            elif character == "#" and (comments or closer == "]]") and self._starts_comment(closer):
                self._take(_BLANKS)
            elif not (quoted and closer == "}" and self._take(_QUOTED_IN_PARAMETER)):
                self._step(quoted=quoted)
        raise _Rejected("unclosed", opener, "a closing quote" if closer == '"' else f"`{closer}`")

    def _starts_comment(self, closer: str) -> bool:
        """In a test, a regular expression may hold (#."""
        return self.text[self.position - 1] in (" \t\n" if closer == "]]" else " \t\n(")

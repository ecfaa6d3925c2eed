"""The bracket structure of SMT-LIB text, with line numbers."""

import re
from typing import NamedTuple, TypeAlias

from polysys.deadline import NEVER, Deadline
from polysys.errors import SmtLibError

_TOKEN = re.compile(r'\s+|;[^\n]*|[()]|\|[^|]*\||"(?:[^"]|"")*"|[^\s()|";]+|.')


class Word(NamedTuple):
    line: int
    text: str
    """As written: a quoted symbol keeps its bars."""


class Group(NamedTuple):
    line: int
    items: list["Expression"]


Expression: TypeAlias = Word | Group


def parse(text: str, deadline: Deadline = NEVER) -> list[Expression]:
    line = 1
    open_groups = [Group(line, [])]
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token == "(":
            deadline.check()
            open_groups.append(Group(line, []))
        elif token == ")":
            if len(open_groups) == 1:
                raise SmtLibError(line, "this ')' closes nothing")
            closed = open_groups.pop()
            open_groups[-1].items.append(closed)
        elif token in ("|", '"'):
            raise SmtLibError(line, f"the {token} opened here is never closed")
        elif token[0] != ";" and not token.isspace():
            open_groups[-1].items.append(Word(line, token))
        line += token.count("\n")
    if len(open_groups) > 1:
        raise SmtLibError(open_groups[1].line, "the '(' opened here is never closed")
    return open_groups[0].items

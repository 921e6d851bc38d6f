"""Just enough of ClassAd syntax to take an expression apart. HTCondor does all the evaluating."""

import re
from dataclasses import dataclass
from functools import lru_cache

# One that is never closed runs to the end, or each later quote would start another search.
STRING = r'"(?:[^"\\]|\\[\s\S])*+"?'
_QUOTED_NAME = STRING.replace('"', "'")
_TOKEN = re.compile(rf"{STRING}|{_QUOTED_NAME}|&&|\|\||=\?=|[][(){{}}?]")
_NAME = re.compile(
    rf"{STRING}|(?<![\w.])(?:(\w+)\s*\.\s*)?([A-Za-z_]\w*)(\s*\()?"
    rf"|{_QUOTED_NAME}|\.(?!\d)|/[/*]|\["
)
# Their time and their result are no larger than their arguments.
_CHEAP_CALL = re.compile(
    r"ifthenelse|is(undefined|error|string|integer|real|boolean|list)|int|real|bool|min|max|floor"
    r"|ceiling|round|quantize|time|size|substr|to(lower|upper)|stri?cmp|version(cmp|[gl][et]|eq)"
    r"|(identical|stringlisti?)?member|stringlisti?subsetmatch|pow|random|sum|avg"
)
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_SCOPES = {"my", "target", "self", "parent", "root", "toplevel", "other"}
_OPERAND = rf"({STRING}|(?:(?:MY|TARGET)\.)?[A-Za-z_]\w*)"
_MEMBER_CALL = re.compile(
    rf'(?i){STRING}|\bstringListMember\({_OPERAND}, ?{_OPERAND}(?:, ?"(,|, | ,)")?\)'
)


@dataclass(frozen=True)
class References:
    """Lower-case attribute names, by the ad that they may be found in."""

    mine: frozenset[str]
    theirs: frozenset[str]
    is_complete: bool  # false if the expression can reach attributes that it does not name
    each_of_mine: tuple[str, ...]  # as often as it names them
    is_cheap: bool  # complete, with no nested ad and only cheap functions


@dataclass(frozen=True)
class MemberCall:
    """A stringListMember() whose arguments are plain attributes or strings."""

    item: str
    items: str
    splits_at_spaces: bool
    if_true: str  # the whole expression, with the call replaced
    if_false: str


def conjuncts(expression: str, levels: int = 30) -> list[str]:
    """Parts that are all true exactly when the expression is. It must have no comments."""
    text = expression.strip()
    if not levels:  # any user can nest their Requirements deeper than Python's stack
        return [text]
    depth, cuts, first_close = 0, [], None
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            if not depth and first_close is None:
                first_close = token.end()
        elif not depth and token[0] in ("||", "?"):  # these bind more loosely than &&
            return [text]
        elif not depth and token[0] == "&&":
            cuts.append(token.span())
    if cuts:
        edges = [0, *(edge for cut in cuts for edge in cut), len(text)]
        parts = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return [clause for part in parts for clause in conjuncts(part, levels - 1)]
    return (
        conjuncts(text[1:-1], levels - 1)
        if text[:1] == "(" and first_close == len(text)
        else [text]
    )


@lru_cache(maxsize=4096)
def references(expression: str) -> References:
    mine, theirs, is_complete, is_cheap = [], [], True, True
    for match in _NAME.finditer(expression):
        scope, name = (match[1] or "").lower(), (match[2] or "").lower()
        if match[0][0] == '"' or (name in _KEYWORDS and not scope):
            continue
        if match[0] == "[":
            is_cheap = False
        elif match[3]:
            is_complete &= name not in ("eval", "unresolved")
            is_cheap &= bool(_CHEAP_CALL.fullmatch(name))
        elif not name or name in _SCOPES or scope not in ("", "my", "target"):
            is_complete = False
        else:  # a bare name is looked for in both
            mine += [name] if scope != "target" else []
            theirs += [name] if scope != "my" else []
    return References(
        frozenset(mine), frozenset(theirs), is_complete, tuple(mine), is_complete and is_cheap
    )


def member_call(expression: str) -> MemberCall | None:
    """The first one, unless a nested ad or unparse() could give the call another meaning."""
    code = re.sub(STRING, "", expression).lower()
    if re.search(r"[\[']|unparse|unresolved|eachcontext|countmatches", code):
        return None
    for match in _MEMBER_CALL.finditer(expression):
        if match[1]:
            before, after = expression[: match.start()], expression[match.end() :]
            whole = (f"{before}{value}{after}" for value in ("true", "false"))
            return MemberCall(match[1], match[2], match[3] != ",", *whole)
    return None

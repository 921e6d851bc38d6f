"""Just enough of ClassAd syntax to take an expression apart. HTCondor does all the evaluating."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

# One that is never closed runs to the end, or each later quote would start another search.
STRING = r'"(?:[^"\\]|\\[\s\S])*+"?'
_QUOTED_NAME = STRING.replace('"', "'")
_PIECE = re.compile(rf"{STRING}|{_QUOTED_NAME}|[][(){{}}]|[^][(){{}}\"']+")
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
_ATTRIBUTE = r"(?:(?:MY|TARGET)\.)?[A-Za-z_]\w*"
_OPERAND = rf"({STRING}|{_ATTRIBUTE})"
# These three are for outlines.
_BRACKETED = re.compile(r"\((0*)\)( is true)?")
_CHOICE = re.compile(r"([^?:]+) \? ([^?:]+) : ([^?:]+)")
_COMPARISON = re.compile(r"([\w .()+*/%-]+) ([<>])=? ([\w .()+*/%-]+)", re.ASCII)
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


@dataclass(frozen=True)
class Threshold:
    """A comparison of a plain attribute with a bound."""

    name: str  # in lower case, with no scope
    is_minimum: bool  # the attribute must be over the bound
    operand: str = field(compare=False)
    bound: str = field(compare=False)


def conjuncts(expression: str, levels: int = 30) -> list[str]:
    """Parts that are all true exactly when the expression is. It must have no comments."""
    text = expression.strip()
    if not levels:  # any user can nest their Requirements deeper than Python's stack
        return [text]
    outline = _outline(text)
    if re.search(r"\|\||\?", outline.replace("=?=", "")):  # these bind more loosely than &&
        return [text]
    if "&&" in outline:
        cuts = (edge for cut in re.finditer("&&", outline) for edge in cut.span())
        edges = [0, *cuts, len(text)]
        parts = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return [clause for part in parts for clause in conjuncts(part, levels - 1)]
    if not (bracketed := _BRACKETED.fullmatch(outline)):
        return [text]
    inner = conjuncts(text[1 : bracketed.end(1)], levels - 1)
    # `1 is true` is false, but && gives no numbers.
    return [text] if bracketed[2] and len(inner) == 1 else inner


def branches(clause: str) -> tuple[str, str, str] | None:
    """The three parts of a plain `a ? b : c`, in HTCondor's own spelling."""
    ending = ""
    if bracketed := _BRACKETED.fullmatch(_outline(clause)):
        clause, ending = clause[1 : bracketed.end(1)], bracketed[2] or ""
    if not (parts := _CHOICE.fullmatch(_outline(clause))):
        return None
    condition, then, otherwise = (clause[slice(*parts.span(n))] for n in (1, 2, 3))
    return condition, f"({then}){ending}", f"({otherwise}){ending}"


def thresholds(clause: str) -> list[Threshold]:
    """The ways to read a clause, in HTCondor's own spelling, as one."""
    outline = _outline(clause)
    if not (parts := _COMPARISON.fullmatch(outline)) or re.search(r"\bis(nt)?\b", outline):
        return []
    left, right = clause[: parts.end(1)], clause[parts.start(3) :]
    return [
        Threshold(operand.lower().rpartition(".")[2], parts[2] == sign, operand, bound)
        for operand, bound, sign in ((left, right, ">"), (right, left, "<"))
        if re.fullmatch(_ATTRIBUTE, operand, re.IGNORECASE)
    ]


def _outline(expression: str) -> str:
    """With a 0 for each character of a string, or between brackets."""
    outline, depth = [], 0
    for piece in _PIECE.findall(expression):
        depth -= piece in ")]}"
        outline.append("0" * len(piece) if depth or piece[0] in "\"'" else piece)
        depth += piece in "([{"
    return "".join(outline)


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

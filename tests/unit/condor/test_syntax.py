"""What is read off an expression's text agrees with what HTCondor's library makes of it."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from poolgate.condor.expressions import Expr, ad_of, one_line, parses, tree_of, value_of
from poolgate.condor.syntax import conjuncts, member_call, references

LEAVES = [
    "a", "B", "MY.a", "TARGET.b", "target . a", "'a'", "'&& (\"'", "true", "false", "undefined",
    "error", "0", "1", "-1", "1.5", "1e3", '"x"', '"&& ("', '"\\\\"', '"\\" && \\""', '"\'"',
    "stringListMember(a, b)", 'eval("b")', 'TARGET["a"]', ".a", "parent.a", "/* && */ a",
]  # fmt: skip
OPERATORS = ["&&", "&&", "&&", "||", "?:", "==", "=?=", "isnt", "<", "-", "&", "|"]
FORMS = [
    *(f"{{}} {operator} {{}}" for operator in OPERATORS),
    "({})", "({}) && ({})", "!{}", "-{}", "{} ? {} : {}", "isError({})", "{{{}, {}}}[1]",
    "[a = {}; c = {}].c", "(({}))",
]  # fmt: skip
expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts, parts),
    max_leaves=12,
)
values = st.sampled_from([0, 1, 2.5, True, False, "x", "x,y", Expr("error")])
ads = st.dictionaries(st.sampled_from("ab"), values)
scraps = st.lists(st.sampled_from([*LEAVES, *OPERATORS, *"()[]{}\"'\\?:;,. \n\0é"])).map("".join)
quick = settings(max_examples=settings().max_examples // 5)


def holds(expression, my, target):
    tree = tree_of(f"({expression}) && true")
    return value_of(tree, ad_of(my.items()), ad_of(target.items())) is True


@quick
@given(expressions, ads, ads)
def test_the_parts_hold_when_the_whole_does_and_see_only_what_they_name(text, my, target):
    parts = conjuncts(repr(tree_of(text)))
    assert all(map(parses, parts))
    assert all(holds(part, my, target) for part in parts) == holds(text, my, target)
    if (found := references(text)).is_complete:
        mine = {name: my[name] for name in found.mine & my.keys()}
        theirs = {name: target[name] for name in found.theirs & target.keys()}
        assert holds(text, mine, theirs) == holds(text, my, target)


@quick
@given(scraps | expressions, ads)
@example("a\0", {})
def test_any_text_is_refused_or_keeps_its_meaning(text, my):
    conjuncts(text), references(text), member_call(text), tree_of(text)
    try:
        line = one_line(text)
    except ValueError:
        return
    assert "\n" not in line
    assert holds(line, my, {}) == holds(f"{text}\n", my, {})


def test_quotes_that_never_close_are_read_once():
    text = "a && '" + '\\"' * 200_000
    assert not references(text).is_complete
    assert conjuncts(text) == ["a", text[5:]]
    assert member_call(text[6:]) is None

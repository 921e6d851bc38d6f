"""The matcher gives exactly what evaluating every pair gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolgate.condor.expressions import Expr, ad_of, from_json, tree_of, value_of
from poolgate.condor.guard import evaluate
from poolgate.condor.syntax import conjuncts
from poolgate.frontend import matching
from poolgate.frontend.matching import evaluator, sides
from poolgate.frontend.matching import match_unguarded as match

NAMES = ["a", "b", "sites", "site"]
STRINGS = ["", "x", "X", "y", "x,y", "y x", "x, z", " x", "x\ty", "x;y", "ü", "a && b"]
references = st.builds(
    "{}{}".format,
    st.sampled_from(["", "MY.", "TARGET.", "target."]),
    st.sampled_from([*NAMES, "SITE"]),
)
literals = st.sampled_from(["0", "1", "1.0", "2", "true", "false", "undefined", "error"])
strings = st.sampled_from(STRINGS).map('"{}"'.format)
operands = references | strings
member_calls = st.builds(
    "{}({}, {}{})".format,
    st.sampled_from(["stringListMember", "stringlistmember", "stringListIMember"]),
    operands,
    operands,
    st.sampled_from(["", "", ', ","', ', ", "', ', ";"']),
)
indirect = st.sampled_from(
    ['eval("a")', 'TARGET["b"]', "[a = 1; c = a + b].c", "unparse(a)", "{a, b}[1]", ".a"]
)
UNARY = ["({})", "!({})", "isUndefined({})", "({}) =?= true"]
BINARY = [
    "{} && {}",
    "{} && {}",
    "{} || {}",
    "{} == {}",
    "{} =?= {}",
    "{} < {}",
    "{} + {}",
    "{} ?: {}",
]


def compound(parts):
    return st.one_of(
        st.builds(str.format, st.sampled_from(BINARY), parts, parts),
        st.builds(str.format, st.sampled_from(UNARY), parts),
        st.builds(
            str.format, st.sampled_from(["{} ? {} : {}", "ifThenElse({}, {}, {})"]), *[parts] * 3
        ),
    )


leaves = st.one_of(references, member_calls, member_calls, literals, strings, indirect)
expressions = st.recursive(leaves, compound, max_leaves=6)
values = st.one_of(
    st.sampled_from(STRINGS),
    st.sampled_from(STRINGS),
    st.sampled_from([0, 1, 1.0, 2, True, False]),
    (references | literals).map(Expr),
)


def ads(own_rule):
    optional = dict.fromkeys(NAMES, values) | {own_rule: expressions.map(Expr)}
    return st.lists(st.fixed_dictionaries({}, optional=optional), min_size=1, max_size=4)


def plainly(jobs, machines, rule):
    def holds(expression, my, target):
        tree = tree_of(f"({expression}) && true")
        return value_of(tree, ad_of(my.items()), ad_of(target.items())) is True

    return [
        sum(
            1 << index
            for index, machine in enumerate(machines)
            if holds(rule, job, machine)
            and holds(job.get("requirements", "true"), job, machine)
            and holds(machine.get("start", "true"), machine, job)
        )
        for job in jobs
    ]


@settings(max_examples=500)
@given(ads("requirements"), ads("start"), expressions)
def test_random_expressions(jobs, machines, rule):
    assert match(jobs, machines, rule) == plainly(jobs, machines, rule)
    for only in ("requirements", "start"):  # together, the three are seldom true
        both = [
            [{k: v for k, v in ad.items() if k in (*NAMES, only)} for ad in side]
            for side in (jobs, machines)
        ]
        assert match(*both) == plainly(*both, "true")
    bare = [
        [{k: v for k, v in ad.items() if k in NAMES} for ad in side] for side in (jobs, machines)
    ]
    assert match(*bare, rule) == plainly(*bare, rule)


@given(
    st.lists(values, min_size=1),
    st.lists(values, min_size=1),
    st.sampled_from(["", ', ","']),
    st.booleans(),
)
def test_the_look_up_for_string_list_member(of_jobs, of_machines, separator, swapped):
    jobs, machines = [{"sites": v} for v in of_jobs], [{"site": v} for v in of_machines]
    call = f"stringListMember({'sites, site' if swapped else 'site, sites'}{separator})"
    for rule in (call, f"!{call}", f"{call} is undefined"):
        assert matching.match(jobs, machines, rule) == plainly(jobs, machines, rule)


amounts = st.integers(-2, 4) | st.sampled_from(
    [1.5, True, "2", *map(Expr, ["TARGET.a", "1 - TARGET.b", "MY.b", "undefined"])]
)
sums = st.sampled_from(
    ["a", "b", "MY.a", "TARGET.a", "TARGET.A", "TARGET.b", "2", "-TARGET.a", "MY.a * TARGET.b"]
)
comparisons = st.builds(
    "{} {} {}{}".format,
    sums,
    st.sampled_from(["<", "<=", ">", ">="]),
    sums,
    st.sampled_from([*[""] * 8, " is false", " == false", " < 1", " ?: 1", " || MY.a < 1", " ^ 1"]),
)
choices = st.builds(
    str.format,
    st.sampled_from(
        ["{} ? {} : {}", "({} ? {} : {}) is true", "({} && {}) is true", "{0} ? {1} : {2} ? 1 : 0"]
    ),
    *[comparisons | sums] * 3,
)
numbered_ads = st.lists(
    st.fixed_dictionaries({}, optional={"a": amounts, "b": amounts}), min_size=3, max_size=6
)


@settings(max_examples=150)
@given(numbered_ads, numbered_ads, comparisons | choices)
def test_comparisons_and_choices(jobs, machines, rule):
    machines += [{"a": number, "b": 1} for number in (3, -1, 0, 2, 1)]
    assert match(jobs, machines, rule) == plainly(jobs, machines, rule)
    machines = [machine | {"start": Expr(rule)} for machine in machines]
    assert match(jobs, machines) == plainly(jobs, machines, "true")


@pytest.mark.parametrize(
    "rule",
    [
        "MY.a <= TARGET.a",
        "MY.a > TARGET.a",
        "TARGET.a >= MY.a",
        "TARGET.a < MY.a",
        "TARGET.a < TARGET.a * TARGET.a",
        "TARGET.a <= MY.a is false",
        "TARGET.a <= MY.a == false",
        "TARGET.a < MY.a < 1",
        "(MY.a ? TARGET.a : true) is true",
        "(MY.a ? {1} : {true})[0] is true",
    ],
)
def test_comparisons_that_a_binary_search_could_get_wrong(rule):
    odd = [1.5, True, "2", Expr("TARGET.a * TARGET.a"), Expr("5 - 4"), Expr("undefined")]
    both = [{"a": value} for value in (3, -1, 0, 2, -2, 1, *odd)] + [{}]
    for jobs in (both, both[:6]):
        assert match(jobs, both, rule) == plainly(jobs, both, rule)


def test_slots_with_different_room_need_no_evaluation_for_each_pair(monkeypatch):
    made = []
    monkeypatch.setattr(evaluator, "value_of", lambda *given: made.append(1) or value_of(*given))
    start = Expr("(MY.Odd is true ? false : TARGET.Asks <= MY.Room && Asks >= 0) =?= true")
    slots = [{"room": n, "start": start} for n in range(256)]
    assert match([{"asks": n} for n in range(50)], slots) == [2**256 - 2**n for n in range(50)]
    assert len(made) < 50 * 12


def test_sites_are_matched_with_no_evaluation_for_each_pair(monkeypatch):
    built = []
    monkeypatch.setattr(sides, "ad_of", lambda attrs: built.append(1) or ad_of(attrs))
    jobs = [{"sites": f"s{n},s{n + 1}"} for n in range(50)]
    rows = matching.match(
        jobs,
        [{"site": f"s{n}"} for n in range(51)],
        "sites is undefined || stringListMember(site, sites)",
    )
    assert rows == [3 << n for n in range(50)]
    assert len(built) <= 2 * 50 + 1  # each job once for true and once for false


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("(a && (b && c))", ["a", "b", "c"]),
        ("(a) && (b || c)", ["a", "b || c"]),
        ("(a && b) is true", ["a", "b"]),
        ("(a) is true", ["(a) is true"]),
        ("a && b || c", ["a && b || c"]),
        ("a && b ? c : d", ["a && b ? c : d"]),
        ('f(a && b) && x =?= "&& ("', ["f(a && b)", 'x =?= "&& ("']),
    ],
)
def test_conjuncts(text, parts):
    assert conjuncts(text) == parts


@pytest.mark.parametrize(
    "requirements",
    ["(" * 1200 + "true" + ")" * 1200, "true" + " && true" * 3000, "nosuch(1)", "("],
    ids=len,
)
def test_one_users_odd_requirements_affect_no_other_job(requirements):
    assert matching.match([{"requirements": Expr(requirements)}, {}], [{}])[1] == 1


def test_a_value_that_the_bindings_cannot_return_is_an_error():
    deep = []
    for _ in range(600):
        deep = [deep]
    assert "error" in from_json({"Deep": deep})["deep"]
    assert evaluate('substr("é", 0, 1)', {}) is None
    assert evaluate("a", {"a": Expr("a")}) is None

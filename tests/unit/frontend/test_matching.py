"""The matcher gives exactly what evaluating every pair gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolgate.condor.expressions import Expr, ad_of, from_json, tree_of, value_of
from poolgate.condor.guard import evaluate
from poolgate.condor.syntax import conjuncts
from poolgate.frontend import matching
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
        st.builds(str.format, st.sampled_from(["({})", "!({})", "isUndefined({})"]), parts),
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
        sides = [
            [{k: v for k, v in ad.items() if k in (*NAMES, only)} for ad in side]
            for side in (jobs, machines)
        ]
        assert match(*sides) == plainly(*sides, "true")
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


def test_sites_are_matched_with_no_evaluation_for_each_pair(monkeypatch):
    built = []
    monkeypatch.setattr(matching, "ad_of", lambda attrs: built.append(1) or ad_of(attrs))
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

import re
from functools import cache

import pytest

from docs.generator import keys, names
from docs.generator.pages import DOCS, fresh_pages
from poolgate.monitor.metrics import METRICS
from poolgate.policy.section import Section

ROOT = DOCS.parent
REMEDY = "edit docs/generator/names.yaml, then run `make docs` (python -m docs.generator)"
# What ends in _ starts a name that the code puts together. The rendered config has it whole.
OURS = r"\b(?:_?POOLGATE_|(?:Request)?Poolgate|GLIDEIN_)\w*[A-Za-z0-9]\b(?<!Error)"
DECLARED = [name for table in names.DECLARED.values() for name in table]


def read(*patterns):
    return "\n".join(path.read_text() for each in patterns for path in ROOT.glob(each))


@cache
def product():
    source = read(*(f"poolgate/**/*.{ending}" for ending in ("py", "conf", "sh", "yaml", "html")))
    return source + "".join(names.rendered().values())


def undeclared(text):
    any_name = re.compile("|".join(map(names.pattern, DECLARED)))
    return {name for name in set(re.findall(OURS, text)) if not any_name.fullmatch(name)}


def test_the_pages_are_up_to_date():
    stale = [page.name for page, text in fresh_pages().items() if page.read_text() != text]
    assert not stale, "run `make docs` (python -m docs.generator), and commit the pages"


def test_a_key_with_no_docstring_stops_the_generator():
    with pytest.raises(ValueError, match=r"docstring under Undescribed\.key"):
        keys.describe(Undescribed)


class Undescribed(Section):
    key: int = 1


def test_the_reference_has_every_name_that_the_product_uses():
    assert not undeclared(product()), REMEDY
    made_up = {"POOLGATE_NEW", "PoolgateNew"}
    assert undeclared(f"$(POOLGATE_ROUTE_lpc_ENABLED:true) {' '.join(made_up)}") == made_up


def test_the_product_uses_every_name_in_the_reference():
    words = " ".join(set(re.findall(r"\w+", product())))
    unused = [name for name in DECLARED if not re.search(rf"\b{names.pattern(name)}\b", words)]
    assert not unused, REMEDY


def test_the_docs_use_only_names_that_exist():
    alerts = re.findall(r"alert: (\w+)", read("packaging/prometheus-alerts.yaml"))
    prose = re.sub(r"\w+<\w+>\w*", "", read("README.md", "docs/*.md"))
    assert undeclared(prose) <= set(alerts)


def test_every_metric_is_sampled_and_dashboards_use_no_other():
    source = read("poolgate/monitor/*.py")
    assert not [name for name in METRICS if source.count(f'"{name}"') < 2]
    queried = re.findall(r"\bpoolgate_(\w+)", read("packaging/*.json", "packaging/*alerts.yaml"))
    assert queried and set(queried) <= METRICS.keys()

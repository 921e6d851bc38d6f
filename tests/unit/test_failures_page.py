import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_failure_names_tests_that_exist():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    defined = set(re.findall(r"(?m)^def (test_\w+)", sources))
    rows = re.findall(r"(?m)^\| (?!Failure ).*", (ROOT / "docs/failures.md").read_text())
    assert rows
    for row in rows:
        named = set(re.findall(r"`(test_\w+)`", row))
        assert named and named <= defined, row

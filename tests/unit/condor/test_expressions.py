import pytest

from poolgate.condor.expressions import Job, one_line


def test_an_expression_keeps_its_meaning_on_one_line():
    text = one_line('A > 1 // small ones stay\n && B == "x\\\\y $(Z)"\n')
    job = Job("A = 2")
    job["B"] = "x\\y $(Z)"
    assert "\n" not in text and "$(" not in text
    assert job.evaluate(text) is True


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(A > 1", "1 opening and 0 closing"),
        ("A) || (true", "not a ClassAd expression"),
        ("A B", "not a ClassAd expression"),
        ("A, B", "not a ClassAd expression"),
        ("A = 1", "not a ClassAd expression"),
        ("A > $(MAX)", "expands no knobs"),
        ("Site == 'a b'", "double quotes"),
        ("Site == 'CERN'", "double quotes"),
        ("(" * 500 + "1" + ")" * 500, "brackets deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_expression_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        one_line(text)

import ast
import io
import sys
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolgate.condor.expressions import ad_of, tree_of
from poolgate.router.pilot_tokens import identity_for, may_use_slot
from poolgate.startd_hooks.packaging import zipapp
from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.spec import PilotError, PilotSpec, dn_key

TOKEN = {"AuthTokenIssuer": "https://iam.test", "AuthTokenSubject": "1f"}
PEOPLE = {dn_key("/CN=Jo"): ["jo@d", "https://iam.test,1f"]}


def holds(expression, slot, job):
    return tree_of(expression).eval(ad_of(slot.items()), ad_of(job.items())) is True


def spec(**settings):
    return PilotSpec("", 1, 1, 0, 1, 1, 1, people=PEOPLE, trusted_services=["crab@d"], **settings)


@pytest.mark.parametrize(
    ("user", "stamp", "more", "runs"),
    [
        ("jo@d", "jo@d", {}, True),
        ("pool@d", "https://iam.test,1f", TOKEN, True),
        ("crab@d", "/CN=Jo", {}, True),
        ("jo@d", None, {}, False),
        ("JO@d", "JO@d", {}, False),
        ("al@d", "al@d", {}, False),
        ("al@d", "jo@d", {}, False),
        ("al@d", "/CN=Jo", {}, False),
        ("al@d", "https://iam.test,1f", {}, False),
        ("crab@d", "/CN=Joe", {}, False),
    ],
)
def test_user_dn_admits_each_proved_name_of_the_person(user, stamp, more, runs):
    start = clauses.all_of(clauses.for_user_dn("CN=Jo", spec())[1])
    job = {"User": user, **more} | ({"PoolgateSubmitter": stamp} if stamp else {})
    assert holds(start, {}, job) == runs


def test_user_dn_cannot_widen_a_pilot_that_is_someone_elses():
    with pytest.raises(PilotError, match="no account that this pilot can serve"):
        clauses.for_user_dn("/CN=Jo", spec(serves=["al@d"]))


names = st.lists(st.sampled_from([*'aA@%\\"$ ', "%40", "%25", "\\0"]), min_size=1, max_size=4).map(
    "".join
)


@given(names, names)
def test_a_token_is_good_for_its_own_submitter_alone(owner, other):
    slot = {"AuthenticatedIdentity": identity_for(owner)}
    assert slot["AuthenticatedIdentity"].count("@") == 1
    for submitter in (owner, other):
        job = {"PoolgateSubmitter": submitter, "PoolgateDN": ""}
        assert holds(may_use_slot("MY", "TARGET"), slot, job) == (submitter == owner)
    assert not holds(may_use_slot("MY", "TARGET"), slot, {})


@pytest.mark.parametrize("slot", [{}, {"AuthenticatedIdentity": "condor@d"}])
def test_other_slots_are_left_alone(slot):
    assert holds(may_use_slot("MY", "TARGET"), slot, {})


def test_the_zipapp_needs_only_the_standard_library_of_python_3_9():
    archive = zipfile.ZipFile(io.BytesIO(zipapp()))
    own = {name.removesuffix(".py").replace("/", ".") for name in archive.namelist()}
    own |= {name.removesuffix(".__init__") for name in own}
    for name in archive.namelist():
        for node in ast.walk(ast.parse(archive.read(name), feature_version=(3, 9))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert module in own or module.partition(".")[0] in sys.stdlib_module_names

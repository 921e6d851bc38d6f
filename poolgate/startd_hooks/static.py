"""A pilot's START clauses, for a worker that is always there."""

from poolgate.errors import UsageError
from poolgate.policy.schema import Policy
from poolgate.site_lists.people import People
from poolgate.startd_hooks.specs import entry_attributes, entry_clauses, people_by_dn
from poolgate.startd_hooks.worker.clauses import LINK
from poolgate.startd_hooks.worker.config import admission, admission_config
from poolgate.startd_hooks.worker.spec import PilotError, PilotSpec
from poolgate.text.quoting import classad_value

_COMMENT = (
    "# Which jobs this worker takes. Add a clause of your own with the knob POOLGATE_START.\n\n"
)


def static_config(policy: Policy, people: People, name: str | None, user_dn: str | None) -> str:
    """With `name`, the worker takes the jobs that this entry's pilots would."""
    spec = PilotSpec("", 0, 0, 0, 0, 0, 0, people=people_by_dn(people, people.joined_names()))
    spec.trusted_services = [service.user for service in policy.identity.trusted_services]
    if name:
        entry = policy.entry(name)
        if entry.allow or entry.vos:
            raise UsageError(
                f"{name} admits by list, and a static worker's config would not follow the list; "
                "name an entry without `allow` and `vos`"
            )
        attributes = entry_attributes(name, entry)
        kept = ("GLIDEIN_CMSSite", "GLIDEIN_Site", *entry.attributes, *[LINK] * bool(entry.link))
        spec.attributes = {key: classad_value(attributes[key]) for key in kept}
        spec.clauses = entry_clauses(policy, entry, has_end=False)
    try:
        advertised, start = admission(spec, user_dn)
    except PilotError as error:
        raise UsageError(str(error)) from None
    return _COMMENT + admission_config(advertised, ["$(START)", *start])

"""Who submitted a job: the stamps that the schedd's transform puts on every job."""

from poolgate.policy.lists import LocalGroups
from poolgate.policy.schema import Policy
from poolgate.text.quoting import classad_string

MAP = "Poolgate"
TRANSFORM = "Poolgate"
SUBMITTER = "PoolgateSubmitter"  # the key of the map's tables: account@domain, a token or a DN
DN = "PoolgateDN"
MAP_VERSION = f'userMap("{MAP}.version", "map")'


def look_up(table: str, key: str) -> str:
    return f'userMap("{MAP}.{table}", {key})'


def proved_submitter(policy: Policy) -> str:
    """Built only from attributes that the schedd sets, or that a trusted service does."""
    token = look_up("token", 'strcat(AuthTokenIssuer, ",", AuthTokenSubject)')
    expression = f"({token} ?: User)"
    for service in reversed(policy.identity.trusted_services):
        stated = service.dn_attribute
        is_dn = f'regexp("^/", {stated}) && !regexp("[[:cntrl:]]", {stated})'
        states_dn = f"User =?= {classad_string(service.user)} && ({is_dn}) =?= true"
        expression = f"ifThenElse({states_dn}, {stated}, {expression})"
    return expression


def stamps(policy: Policy) -> dict[str, str]:
    """Each stamp's expression, in order. All give a string, so none leaves a forged value."""
    stated_dn = f'ifThenElse(substr({SUBMITTER}, 0, 1) == "/", {SUBMITTER}, "")'
    expressions = {
        SUBMITTER: proved_submitter(policy),
        DN: f"({look_up('dn', SUBMITTER)} ?: {stated_dn})",
    }
    if policy.local_groups:
        expressions[policy.local_groups.attribute] = _groups(policy.local_groups)
    return expressions


def is_on(list_name: str) -> str:
    return f"stringListMember({classad_string(list_name)}, {look_up('lists', SUBMITTER)})"


def is_current(list_name: str) -> str:
    """The daemons test the time themselves, so a list expires even if cron has died."""
    return f"time() < int({look_up('until', classad_string(list_name))})"


def _groups(local_groups: LocalGroups) -> str:
    # Each part is empty or starts with a comma.
    parts = [
        f"ifThenElse(({is_current(name)}) =?= true, "
        f'{look_up(f"groups:{name}", SUBMITTER)} ?: "", "")'
        for name in local_groups.list_names
    ]
    parts += [
        f"ifThenElse(AuthTokenIssuer =?= {classad_string(issuer)} && isString(AuthTokenGroups), "
        'strcat(",", AuthTokenGroups), "")'
        for issuer in local_groups.token_issuers
    ]
    in_good_standing = " && ".join(
        [f"{MAP_VERSION} isnt undefined", is_not_banned(SUBMITTER), is_not_banned("User")]
    )
    return f'ifThenElse({in_good_standing}, substr(strcat({", ".join(parts)}), 1), "")'


def is_not_banned(key: str) -> str:
    """Bans are already subtracted from the lists, which are in the same file as this table."""
    return f"{look_up('banned', key)} is undefined"

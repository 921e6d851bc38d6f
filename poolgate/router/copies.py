"""Which jobs may say that they are routed copies.

The router submits a copy as its owner, so the schedd cannot tell it from the owner's imitation.
It can tell whether the owner may use the route, and then an imitation gains no more room there.
"""

from poolgate.policy.schema import Policy
from poolgate.router.identity import look_up
from poolgate.router.routes import ROUTE, ROUTED_FOR, router_name
from poolgate.text.quoting import classad_string

GUARD = "PoolgateCopy"  # a transform, and a submit requirement


def has(attribute: str) -> str:
    return f'!member(unparse({attribute}), {{"", "undefined"}})'


def is_text(attribute: str) -> str:
    """As opposed to an expression, which could have another value later."""
    return f'unparse({attribute}) =?= strcat("\\"", {attribute}, "\\"")'


def is_another_routers() -> str:
    return f"{is_text('RoutedBy')} && !stringListIMember(RoutedBy, {_of_router('NAME')})"


def is_on_the_admins_route() -> str:
    is_named = f"stringListIMember(RouteName, {_of_router('ROUTE_NAMES')})"
    return f'{is_text("RouteName")} && {is_named} && !regexp("^Poolgate", RouteName, "i")'


def names_agree() -> str:
    """The router counts by RouteName, and we by our own attribute."""
    expected = f'strcat("{router_name("")}", replaceAll("-", {ROUTE}, "_"))'
    return f"{is_text('RouteName')} && RouteName =?= {expected}"


def is_the_submitters(policy: Policy) -> str:
    """A copy has lost its job's token and domain, and a route may have deleted a stated DN."""
    tests = [
        f"splitUserName({ROUTED_FOR})[0] =?= Owner",
        f"{look_up('token', ROUTED_FOR)} isnt undefined",
        *(f"User =?= {classad_string(each.user)}" for each in policy.identity.trusted_services),
    ]
    return f"({' || '.join(tests)})"


def is_a_members(policy: Policy) -> list[str]:
    """One for each route."""
    return [
        f"{ROUTE} =?= {classad_string(name)} && "
        f"stringListsIntersect({classad_string(','.join(route.allow))}, "
        f"{look_up('lists', ROUTED_FOR)})"
        for name, route in policy.routes.items()
    ]


def _of_router(knob: str) -> str:
    """Its value as a list, also if it is set for that daemon alone."""
    return f'"$(JOB_ROUTER_{knob}), $(JOB_ROUTER.JOB_ROUTER_{knob})"'

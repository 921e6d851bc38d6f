"""The domains of pilots' tokens. The collector says in each ad whose token sent it."""

USER_DOMAIN = "poolgate-user"
SHARED_DOMAIN = "poolgate-shared"


def is_from_a_pilot(scope: str = "") -> str:
    """A test that is never undefined. `scope` is the ad's, such as "TARGET."."""
    domains = f"@({USER_DOMAIN}|{SHARED_DOMAIN})$"
    return f'(regexp("{domains}", {scope}AuthenticatedIdentity) =?= true)'

"""Names from the policy, as HTCondor's config can hold them."""


def knob_name(name: str) -> str:
    return name.replace("-", "_")

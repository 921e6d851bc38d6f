"""Knobs, variables and attributes. names.yaml says what each means; the rendered config says the
rest: which role reads a knob, its default, and whether a user can write an attribute.
"""

import re
import sys
from functools import cache
from pathlib import Path

import yaml

from docs.generator.markdown import code, table
from poolgate.deploy.render import drop_ins
from poolgate.policy.loading import load_policy
from poolgate.startd_hooks.worker.clauses import ADMIN_KNOB

HERE = Path(__file__).parent
DECLARED: dict[str, dict[str, str]] = yaml.safe_load((HERE / "names.yaml").read_text())


def pattern(name: str) -> str:
    """A part such as <route> stands for any."""
    return re.sub(r"<\w+>", r"\\w*", name)


@cache
def rendered() -> dict[str, str]:
    """Each role's config, under a policy that has every part."""
    path = HERE / "every-part.yaml"
    policy, config = load_policy(path), {"startd": ADMIN_KNOB}
    for role in ("schedd", "ce", "gateway", "central-manager"):
        parts = drop_ins(policy, path, role, "name" if role == "central-manager" else None)
        config[role] = "".join(part.text for part in parts.values()).replace("\\\n", "")
    return config


def tables() -> dict[str, str]:
    further = {
        "knobs": (["Role", "Default"], _role_and_default),
        "job attributes": (["A user can write it"], _user_can_write),
    }
    found = {}
    for kind, meanings in DECLARED.items():
        heads, cells = further.get(kind, ([], lambda _: []))
        rows = [[code(name), *cells(name), meaning] for name, meaning in meanings.items()]
        found[kind] = table(["Name", *heads, "Meaning"], rows)
    return found


def _role_and_default(knob: str) -> list[str]:
    for role, config in rendered().items():
        in_macro, if_unset = rf"\$\({pattern(knob)}:(.*?)\)", rf"! defined {knob}\s+{knob} = (.*)"
        if found := re.search(in_macro, config) or re.search(if_unset, config):
            if found[1] == sys.executable:
                return [role, "the one that rendered it"]
            return [role, "the policy's" if "<" in knob else code(found[1])]
    raise ValueError(f"no role's config reads {knob}; mend {HERE / 'names.yaml'}")


def _user_can_write(attribute: str) -> list[str]:
    config = "".join(rendered().values())
    transforms = "".join(re.findall(r"(?s)\nJOB_TRANSFORM_\w+ @=end.*?@end", config))
    if not re.search(rf"(PROTECTED|IMMUTABLE)_JOB_ATTRS = .*\b{attribute}\b", config):
        return ["yes"]
    return ["no" if f"SET {attribute} " in transforms else "at submit"]

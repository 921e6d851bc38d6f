"""One run of `tags learn`."""

from dataclasses import dataclass
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.deploy.publish import Publisher
from poolgate.deploy.roles import installed_version
from poolgate.errors import PoolgateError, UsageError
from poolgate.files import locked
from poolgate.frontend.pool import Pool
from poolgate.frontend.setup import collector_of
from poolgate.frontend.steering.verdicts import read_spells
from poolgate.policy.network import Tags
from poolgate.policy.schema import Policy
from poolgate.router.tags.learn import learn
from poolgate.router.tags.store import read_learnt, write_learnt
from poolgate.site_lists.store import Store


@dataclass
class Outcome:
    read: int
    used: int
    tagged: int
    changed: dict[str, str]  # by workflow
    published: bool = False


def tags_of(policy: Policy) -> Tags:
    if not policy.tagging:
        raise UsageError("the policy has no `tags` section; add `tags: {}` for the defaults")
    return policy.tagging


def learn_and_publish(policy: Policy, host: Host, dry_run: bool) -> Outcome:
    tags, has_pool = tags_of(policy), policy.frontend or host.knob("COLLECTOR_HOST")
    if not (history := host.knob("HISTORY")):
        raise PoolgateError("this schedd keeps no history to learn from; set HTCondor's HISTORY")
    spells = read_spells(Pool(host, collector_of(policy, host))) if has_pool else {}
    # Not the lock of the lists: a long read must not hold up a ban.
    with locked(policy.state_dir / "tags"):
        before = read_learnt(policy.state_dir)
        lesson = learn(tags, policy.state_dir, Path(history), spells, dry_run)
        now = dict.fromkeys(before, "unknown") | lesson.tags
        changed = {workflow: tag for workflow, tag in now.items() if before.get(workflow) != tag}
        outcome = Outcome(lesson.read, lesson.used, len(lesson.tags), changed)
        if dry_run:
            return outcome
        if changed:
            write_learnt(policy.state_dir, lesson.tags)
    if installed_version("schedd", host):
        with locked(policy.state_dir):
            outcome.published = Publisher(policy, Store(policy.state_dir), "schedd", host).publish()
    return outcome

"""An entry has a lane for its ordinary pilots, and may have one for priority pilots."""

from collections.abc import Mapping
from dataclasses import dataclass

from poolgate.condor.expressions import Attrs, Expr
from poolgate.policy.frontend import CredentialFile, EntrySpec
from poolgate.policy.schema import Policy
from poolgate.startd_hooks.specs import MEGABYTE, entry_attributes, entry_clauses
from poolgate.startd_hooks.worker import clauses
from poolgate.startd_hooks.worker.life import end_of_life
from poolgate.text.quoting import classad_string

# What the frontend has worked out for itself about a job's submitter.
IS_PROVED = "PoolgateIsProved"
LISTS = "PoolgateLists"
PRIORITY_SUFFIX = "+priority"
# A slot's attributes when its link's verdict lets any I/O job in.
OPEN_DOOR: Attrs = {name.lower(): 2**40 for name in (clauses.IO_UNTIL, clauses.IO_ALLOWED)}
_IO_COUNTS = (clauses.IO_RESOURCE, f"TotalSlot{clauses.IO_RESOURCE}")
ANY_WORKER: Attrs = {
    # No worker has these names, but a job's `Machine != ...` needs some value.
    **dict.fromkeys(("Name", "Machine", "FileSystemDomain"), "pilot.invalid"),
    "Arch": "X86_64",
    "OpSys": "LINUX",
    "HasFileTransfer": True,
    "HasPerFileEncryption": True,
    "HasJobDeferral": True,
    "HasSelfCheckpointTransfers": True,
    "HasFileTransferPluginMethods": "file,ftp,http,https,dav,davs",
}


@dataclass(frozen=True)
class Lane:
    name: str
    entry_name: str
    entry: EntrySpec
    credential: CredentialFile | None
    max_pilots: int
    clauses: list[str]

    @property
    def is_priority(self) -> bool:
        return self.name != self.entry_name

    @property
    def is_restricted(self) -> bool:
        """Whether its pilots are told whom they serve."""
        entry = self.entry
        return bool(not entry.shared or entry.allow or entry.vos or self.is_priority)

    @property
    def is_steered(self) -> bool:
        """Whether its pilots' use decides what they may run."""
        return bool(self.entry.link or self.entry.feedback)

    def expected_slot(self) -> Attrs:
        """The ad that a new pilot would have by the time that it can take a job."""
        entry = self.entry
        delay = min(entry.warm_up + 300, entry.walltime // 20)
        to_retire, to_die = (end - delay for end in end_of_life(entry.walltime))
        start = [*self.clauses, *([f"TARGET.{IS_PROVED}"] if self.is_restricted else [])]
        if entry.allow:
            start.append(
                f"stringListsIntersect(TARGET.{LISTS}, {classad_string(','.join(entry.allow))})"
            )
        attrs = {
            **ANY_WORKER,
            "Cpus": entry.cpus,
            "Memory": entry.memory // MEGABYTE,
            "Disk": entry.disk // 1024,
            "GPUs": entry.gpus,
            **({**OPEN_DOOR, **dict.fromkeys(_IO_COUNTS, entry.cpus)} if entry.link else {}),
            **entry_attributes(self.entry_name, entry),
            **entry.expects,
            "GLIDEIN_ToRetire": Expr(f"time() + {to_retire}"),
            "GLIDEIN_ToDie": Expr(f"time() + {to_die}"),
            "START": Expr(clauses.all_of(start)),
        }
        return {name.lower(): value for name, value in attrs.items()}


def lanes_of(policy: Policy, site_groups: Mapping[str, list[str]]) -> list[Lane]:
    lanes = []
    for name, entry in policy.frontend.entries.items() if policy.frontend else ():
        common = entry_clauses(policy, entry)
        lanes.append(Lane(name, name, entry, entry.credential, entry.max_pilots, common))
        if priority := entry.priority:
            groups = [entry.site, *site_groups.get(entry.site, ()), *priority.groups]
            start = [*common, clauses.in_any_group(policy.groups_attribute, groups)]
            lane_name = name + PRIORITY_SUFFIX
            lanes.append(
                Lane(lane_name, name, entry, priority.credential, priority.max_pilots, start)
            )
    return lanes

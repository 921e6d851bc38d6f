# What poolgate's names mean, by table of docs/reference.md. After a change, run `make docs`.

knobs:
  POOLGATE_ENABLED: All routes. Off, they take no new job; routed jobs go on.
  POOLGATE_ROUTE_<route>_ENABLED: One route.
  POOLGATE_ROUTE_<route>_MAX_JOBS: Its `max_jobs`.
  POOLGATE_ROUTE_<route>_MAX_IDLE_JOBS: Its `max_idle_jobs`.
  POOLGATE_CE_ENABLED: Off, the CE refuses new jobs from the accounts that it governs.
  POOLGATE_GATEWAY_<institution>_MAX_RUNNING: Its `max_running`.
  POOLGATE_GATEWAY_<institution>_MAX_IDLE: Its `max_idle`.
  POOLGATE_GATEWAY_<institution>_MAX_RUNNING_PER_USER: Its `max_running_per_user`.
  POOLGATE_GATEWAY_<institution>_MAX_IDLE_PER_USER: Its `max_idle_per_user`.
  POOLGATE_GATEWAY_HISTORY_FILES: How many history files are kept for the report.
  POOLGATE_GATEWAY_KEEP_SECONDS: How long an ended pilot stays in the queue.
  POOLGATE_PYTHON: The Python that runs `poolgate gateway admit`.
  POOLGATE_START: A further clause of START, on a static worker or in a site's `pilot.conf`.

own knobs:
  POOLGATE_POLICY: The policy's path, by which commands find it.
  POOLGATE_<part>_VERSION: A hash of one drop-in, which shows whether it is edited or loaded.
  POOLGATE_ROUTES: The names of poolgate's routes in the router.
  POOLGATE_ONLY_OUR_ROUTES: Whether the router has no others.
  POOLGATE_SCAN_FILTER<n>: The router's first test of a job, while that is so.
  POOLGATE_MAY_USE_SLOT: Whether the schedd may give this job to this pilot.
  POOLGATE_CE_GOVERNS: Whether a job is poolgate's to judge.
  POOLGATE_CE_IS_OPEN: Whether `POOLGATE_CE_ENABLED` is on.
  POOLGATE_CE_ADMITS: Whether the job's account may submit.
  POOLGATE_GATEWAY_REFUSAL: Why the submitter is shut out, if they are banned or stopped.
  POOLGATE_GATEWAY_PROBLEM: Why a submit is refused.
  POOLGATE_GATEWAY_MAY_START: Whether a pilot may start.
  POOLGATE_GATEWAY_LIMITS_<institution>: Its four limits, as they are in force.
  POOLGATE_ADMIT: The daemon that holds a gateway's limits.
  POOLGATE_ADMIT_ARGS: Its command line.
  POOLGATE_ADMIT_INTERVAL: Its `gateway.interval`.
  POOLGATE_KEEPS_TO_THE_LIST: Whether a restricted pool serves a flocking schedd.
  POOLGATE_FOLDER: A pilot's folder.

variables:
  POOLGATE_CONFIG: >-
    The policy. `-c FILE` wins; next come the knob `POOLGATE_POLICY` and
    `/etc/poolgate/poolgate.yaml`.
  POOLGATE_STATE_DIR: The `state_dir`, whatever the policy says.
  POOLGATE_CE_CONFIG: The CE's root config file, in place of `/etc/condor-ce/condor_config`.
  POOLGATE_ETC: Where `install --schedule` writes, in place of `/etc`.
  POOLGATE_TESTBED: The testbed's folder.
  POOLGATE_CACHE: Where the testbed unpacks HTCondor and other programs.
  POOLGATE_PILOT_CONFIG: On a worker, a site's config for pilots, in place of `/etc/poolgate/pilot.conf`.
  POOLGATE_LD_LIBRARY_PATH: Set by a pilot under Slurm, to carry a job's own value past its wrapper.
  _POOLGATE_COMPLETE: Set by the shell, for completion.
  USER_DN: On a worker, [the one person](pilots.md#user_dn) whose jobs it runs.
  XDG_STATE_HOME: Where `poolgate overflow` keeps a user's state, in place of `~/.local/state`.

job attributes:
  PoolgateOverflow: Set by the user, to let the job [overflow](overflow.md) or keep it home.
  PoolgateBackground: Set by the user, for a [background job](background.md).
  PoolgateSubmitter: Stamped by the schedd. [Whose job it is](identity.md#the-submitter).
  PoolgateDN: Stamped by the schedd. That person's DN, or `""`.
  CMSGroups: Stamped by the schedd, with `local_groups`. That person's groups.
  FlockTo: Stamped by the schedd, with `flocking`. The pools that the job may flock to.
  PoolgateTag: Stamped by the schedd, with `tags`. `cpu`, `io` or `unknown`.
  PoolgateTagFrom: Stamped with it. `declared`, `rule N`, `learnt` or `default`.
  RequestPoolgateIO: Stamped with it. 0 for a CPU job, and 1 for any other.
  PoolgateRoute: Set by the router on a copy. Its route.
  PoolgateRoutedFor: Set by the router on a copy. Its submitter.
  PoolgateImitation: Set by the schedd on a job that says it is a copy. If true, the job is refused.
  PoolgateOwnRelease: Set by the router on a copy. The job's own `PeriodicRelease`.
  PoolgatePilot: Set by the frontend on a pilot's job. The pilot's name.
  PoolgateEntry: Set with it. Its entry.
  PoolgateFrontend: Set with it. The frontend's tag.
  PoolgateServes: Set with it. The submitter whom it serves, or `""`.
  PoolgateUser: Stamped by a gateway. The person whose quota the pilot takes.
  PoolgateInstitution: Stamped by a gateway. Their institution.
  PoolgateAdmitted: Set by a gateway. Whether the pilot has a place under the limits.
  PoolgateTrial: Set by `overflow check` on its trial job.
  PoolgateCampaign: Set by `campaign run` on its jobs. A hash of the campaign's folder.
  PoolgateCampaignProgress: Set on its DAGMan job. The steps' counts, for the page.

slot attributes:
  PoolgatePilot: The pilot's name.
  PoolgateEntry: Its entry, with `+priority` for a priority pilot.
  PoolgatePhase: Its [phase](pilots.md#phases).
  PoolgateDraining: Whether it has been told to leave.
  PoolgateOpensAt: When its `warm_up` ends.
  PoolgateMips: Its [CPU's speed](monitoring.md#cpu-speed).
  PoolgateLink: Its entry's link.
  PoolgateIO: A slot resource, of which each I/O job takes one.
  PoolgateIOAllowed: How many I/O jobs the last verdict allows.
  PoolgateIOUntil: When that verdict lapses.
  PoolgateForegroundOpen: The foreground's switch.
  PoolgateIsBackground: Whether this is the background slot.
  PoolgateBackgroundCpus: The cores that background jobs may have now.
  PoolgateBackgroundMemory: The same of memory, in MB.
  PoolgateBackgroundYields: How they give way. `cpu.idle`, `SCHED_IDLE` or `never`.
  PoolgateSuspension: Its entry's `suspendable`, in seconds.
  PoolgateFrozenFor: The seconds that it has spent suspended.
  IS_GLIDEIN: "`true`."
  GLIDEIN_CMSSite: Its entry's `site`.
  GLIDEIN_Site: The same.
  GLIDEIN_ResourceName: The same.
  GLIDEIN_Entry_Name: Its entry.
  GLIDEIN_REQUIRED_OS: "`any`."
  GLIDEIN_CPUS: Its `cpus`.
  GLIDEIN_MaxMemMBs: Its `memory`, in MB.
  GLIDEIN_GPUs: Its `gpus`.
  GLIDEIN_Max_Walltime: Its `walltime`, in seconds.
  GLIDEIN_Max_Idle: Its `idle_timeout`, in seconds.
  GLIDEIN_ToRetire: When it starts no more jobs.
  GLIDEIN_ToDie: When its jobs go back to the queue.
  GLIDEIN_USER: The DN in `USER_DN`.

ads:
  PoolgateFrontend: Which entries a frontend serves, so that two keep apart.
  PoolgateCycle: Its last cycle's figures, for `status`.
  PoolgateVerdict: An entry's drain and switches, and how many I/O jobs each pilot may run.
  PoolgateLink: A link's limit, and when it starved its jobs.
  PoolgateProgram: The pilot's program, for VMs.

other names:
  PoolgateFlocking: A schedd's attribute. The restricted pools whose lists it keeps to.
  Poolgate: The schedd's map, transform and removal rule, the router's scan, and the CE's submit rule.
  Poolgate_<route>: A route in the router.
  PoolgateCopy: The transform and submit requirement that refuse an outsider's imitation of a copy.
  PoolgateParallel: The transform that keeps parallel jobs off pilots.
  PoolgateSuspendable: The transform that lengthens a job's lease.
  PoolgateCE: The CE's map, route and removal rule.
  PoolgatePriority: The CE's transform for priority pilots.
  PoolgateGateway: The gateway's map, transform, submit rule and removal rule.
  PoolgateIsProved: Only in the frontend's snapshots. Whether a shape's submitter is proved.
  PoolgateLists: The same. The lists that they are on.
  PoolgateKind: Only in plans for pyglidein's clients. A glidein's size.
  PoolgateKinds: The same. The sizes that suit a job.

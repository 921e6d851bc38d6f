# poolgate's policy. Change the names below to your own, then:
#   poolgate check
#   poolgate install --role schedd      (on the CE: --role ce)
# Relative paths start at this file. Users read it for `poolgate explain`: put no secret here.

state_dir: /var/lib/poolgate

lists:
  # Who owns which account on the schedd. Lines like:  "/DC=org/DC=example/CN=Jo Smith" jo
  people:
    source: /etc/grid-security/grid-mapfile
    format: grid-mapfile
  # Who may run at the site: one DN a line, from a URL or a file.
  site-users:
    source: https://users.example.org/site-users.txt
    refresh: 15m
  # banned:
  #   source: banned.txt

identity:
  accounts: [people]
  # ban: [banned]
  # A service that submits for others may state their DN. Nobody else can.
  # trusted_services:
  #   - {user: crab3@example.org, dn_attribute: CRAB_UserDN}

routes:
  # Jobs of listed users go to this CE if their DESIRED_Sites names the site.
  mysite:
    site: T3_XX_MySite
    allow: [site-users]
    ce: ce.example.org:9619
    # max_jobs: 1000
    # max_idle_jobs: 200
    # requirements: RequestCpus <= 8
    # set: {MaxWallTimeMins: 1440}

# What the CE admits by itself.
# ce:
#   allow: [site-users]
#   shared_account: siteusers     # or one for each person:  accounts: [a grid-mapfile list]
#   batch: condor                 # or slurm, pbs, lsf, sge
#   exclusive: false              # true refuses everyone else, other VOs too

# low_latency: true               # shorter timers, for small pools

# Pilots for waiting jobs, sent by `poolgate frontend run`.
# frontend:
#   account: poolgate             # submits the pilots
#   entries:
#     mysite:
#       site: T3_XX_MySite
#       backend: {type: ce, ce: "ce.example.org:9619"}
#       credential: {token: /etc/poolgate/pilot.token}
#       cpus: 8
#       memory: 16GB
#       walltime: 48h
#       max_pilots: 200
#       link: uplink              # take only the I/O jobs that it can feed
#   links: {uplink: {}}

# Let this pool's users run `poolgate overflow`.
# overflow: {gateway: connect.example.org, pool: "cm.example.org:9618"}

# On the gateway itself: who may send pilots, and how many.
# gateway:
#   institutions:
#     myinstitute: {allow: [site-users], max_running: 500, max_running_per_user: 100}

# Overflow. Install schedd and central-manager in the pool `submit`, and gateway in `gateway`.
lists:
  nd-users: {source: nd-users.txt, domain: {{ testbed.pools.gateway.domain }}}

overflow:
  gateway: {{ testbed.pools.gateway.schedd }}
  pool: "{{ testbed.pools.site.address }}"
  htcondor_dir: {{ testbed.installation.release_dir }}
  interval: 2s

gateway:
  interval: 1s
  institutions:
    notre-dame: {allow: [nd-users]}

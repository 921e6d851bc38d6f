# A policy with pilots. Install its roles ce, schedd and central-manager, with -c pilots.yaml.
lists:
  people: {source: grid-mapfile, format: grid-mapfile}
{% if testbed.accounts.multi_user %}
  pilots: {source: pilot.txt}
  local-pilots: {source: local.txt}
{% endif %}

identity:
  accounts: [people]

local_groups:
  siteconf: SITECONF  # Alice is local at {{ site }}

frontend:
  interval: 2s
  entries:
    tamu:
      site: {{ site }}
      cpus: {{ 16 if testbed.accounts.multi_user else 4 }}  # the site has 16
      memory: 8GB
      walltime: 1h
      idle_timeout: 15s
      htcondor_dir: {{ testbed.installation.release_dir }}
{% if testbed.accounts.multi_user %}
      backend: {type: ce, ce: "{{ testbed.pools.ce.address }}", schedd: {{ testbed.pools.ce.schedd }}}
      warm_up: 1s
      credential: {proxy: home/frontend/pilot.pem}
      priority: {credential: {proxy: home/frontend/local.pem}, max_pilots: 2}
  account: frontend

ce:
  allow: [pilots]
  shared_account: sitepilot
  priority: {allow: [local-pilots], account: sitelocal, accounting_group: group_local}
{% else %}
      # With one account, the CE could not tell the two kinds of pilot apart.
      backend: {type: schedd, schedd: {{ testbed.pools.site.schedd }}, pool: "{{ testbed.pools.site.address }}"}
      priority: {max_pilots: 2}
{% endif %}

# The testbed's policy. Edit it, then: poolgate testbed run -- poolgate install --role schedd
lists:
  people: {source: grid-mapfile, format: grid-mapfile}
  ce-people: {source: ce-grid-mapfile, format: grid-mapfile}
  lpc-users: {source: "http://127.0.0.1:{{ testbed.web_port }}/users.txt"}  # www/users.txt

identity:
  accounts: [people]

routes:
  lpc:
    site: {{ site }}
    allow: [lpc-users]
    ce: "{{ testbed.pools.ce.address }}"
    schedd: {{ testbed.pools.ce.schedd }}

ce:
  allow: [lpc-users]
  accounts: [ce-people]
{% if testbed.accounts["alice"].name == "nobody" %}
  refused_account: daemon
{% endif %}

# A policy that brings every drop-in, and every optional line of them.
lists:
  people: {source: people, format: grid-mapfile}
identity: {accounts: people}
local_groups: {token_issuers: "https://iam.example.org/"}
routes:
  name: {site: T3_XX_Site, allow: people, ce: "ce.example.org:9619"}
ce:
  allow: people
  shared_account: shared
  priority: {allow: people, account: local, accounting_group: local}
frontend:
  links: {name: {}}
  entries:
    name: {site: T3_XX_Site, backend: {type: schedd}, link: name, suspendable: 1h}
gateway:
  institutions: {name: {allow: people}}
flocking:
  name: {pool: "cm.example.org:9618", allow: people, schedds: schedd@example.org}

#!/bin/sh
# Written by poolgate. The VM is deleted once it has powered off.
trap poweroff EXIT
set -e
(
  :
{% for line in settings.setup %}
{{ line }}
{% endfor %}
)

# Jobs could otherwise fetch this script, and its token, from the metadata service.
uid=$(id -u {{ settings.account }})
ip rule add to 169.254.169.254 uidrange $uid-$uid prohibit
if test -e /proc/net/if_inet6; then
  ip -6 rule add to fd00:ec2::254 uidrange $uid-$uid prohibit
  ip -6 rule add to fe80::a9fe:a9fe uidrange $uid-$uid prohibit
fi

cd "$(mktemp -d "${TMPDIR:-/var/tmp}/pilot.XXXXXX")"
{% for file, content in files.items() %}
cat >{{ file }} <<'END'
{{ content }}
END
{% endfor %}
mkdir tokens
install -m 600 {{ token }} tokens
chown -R $uid .
as_pilot() {
  setpriv --reuid=$uid --regid="$(id -g {{ settings.account }})" --clear-groups \
    env HOME="$PWD" TMPDIR="$PWD" "$@"
}

for attempt in $(seq 60); do
  as_pilot CONDOR_CONFIG=ONLY_ENV _CONDOR_COLLECTOR_HOST={{ collector }} \
    _CONDOR_SEC_TOKEN_DIRECTORY="$PWD/tokens" _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS \
    {{ htcondor_dir }}/bin/condor_status -subsystem {{ ad.MyType }} \
    -constraint 'Name == "{{ ad.Name }}"' -limit 1 -af Program | base64 -d >{{ program }} || true
  if echo '{{ ad.Name }}  {{ program }}' | sha256sum --check --status; then
    rm -r tokens
    chown $uid {{ program }}
    as_pilot python3 {{ command }}
    exit
  fi
  sleep 10
done
echo "poolgate pilot: the collector has not given us the pilot's program" >&2

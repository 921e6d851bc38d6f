"""`poolgate --help`, as plain text: importing click takes longer than starting Python."""

HELP_OPTIONS = ["-h", "--help"]
COMMANDS = {
    "init": "Write a commented policy to start from.",
    "check": "Check the policy, and have HTCondor's tools try its config.",
    "render": "Print a role's config, or write it to a folder.",
    "install": "Install a role on this host's HTCondor.",
    "uninstall": "Take poolgate out of this host's HTCondor.",
    "lists": "Refresh and inspect the lists of people.",
    "explain": "Say why a job is routed, or is not.",
    "frontend": "Keep the right pilots coming at each entry.",
    "pilot": "Start a pilot by hand, and make what it needs.",
    "tags": "Learn which workflows need the network, and see why.",
    "overflow": "Run your waiting jobs in the global pool, through a gateway.",
    "gateway": "See and control the pilots that institutions send to this gateway.",
    "campaign": "Run what is missing of an analysis or a production.",
    "status": "Say whether all is well and, if not, why.",
    "serve": "Serve the web page, metrics and pyglidein's clients; write events.",
    "demo": "Route a job through real HTCondor pools on loopback.",
    "testbed": "Try a policy by hand, on real HTCondor pools on loopback.",
    "completion": "Print the script that has your shell complete these commands.",
}
_ROWS = "\n".join(f"  {name:11} {text}" for name, text in COMMANDS.items())
HELP = f"""\
Usage: poolgate [OPTIONS] COMMAND [ARGS]...

  Decide who may run where across HTCondor pools, from one policy file.

  Examples:
    poolgate init
    poolgate check
    poolgate install --role schedd --schedule systemd
    poolgate explain 1234.0

Options:
  -c, --config FILE  The policy. Default: $POOLGATE_CONFIG, HTCondor's
                     POOLGATE_POLICY, then /etc/poolgate/poolgate.yaml.
  --version          Show the version and exit.
  -h, --help         Show this message and exit. Each command has its own.

Commands:
{_ROWS}

Exit status: 0 done or yes, 1 failed or no, 2 bad usage or a bad policy."""

"""Real HTCondor pools on loopback, for the demo, the tests and trying a policy."""

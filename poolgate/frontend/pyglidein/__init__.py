"""The server side of pyglidein: which glideins each site's client should submit."""

"""Whether a job needs the network: the stamps, and what history says."""

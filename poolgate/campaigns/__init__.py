"""Make-like workflows, compiled to DAGMan."""

"""The policy file: its schema, and reading it with errors that say where."""

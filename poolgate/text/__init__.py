"""DNs and quoting. Standard library only, and Python 3.9: this travels to workers."""

"""What poolgate knows of HTCondor: its tools, its config and its expressions."""

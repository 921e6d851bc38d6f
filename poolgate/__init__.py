"""Gateway and routing plugins for HTCondor pools."""

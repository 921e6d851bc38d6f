"""From waiting jobs to pilots: observe, decide, act."""

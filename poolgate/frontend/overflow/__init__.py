"""A frontend for one user, whose one entry is a gateway."""

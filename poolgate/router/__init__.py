"""What runs inside the daemons: the identity transform, the routes and CE admission."""

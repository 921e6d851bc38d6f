"""What spans the roles: render, check, install, publish and explain."""

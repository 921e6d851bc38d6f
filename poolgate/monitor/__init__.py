"""What an admin looks at, and what other programs ask for over HTTP."""

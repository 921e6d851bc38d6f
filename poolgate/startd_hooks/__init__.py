"""What a startd is told: START clauses and pilots."""

"""The lens's page and terminal summary, from its stored tables."""

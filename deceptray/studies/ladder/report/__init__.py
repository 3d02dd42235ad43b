"""The ladder's page and terminal summary, from its stored tables. Each audit has its own section in `audits/`."""

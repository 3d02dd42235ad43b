"""The steering study's page, and its summary for the terminal."""

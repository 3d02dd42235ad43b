"""What all studies' reports share: the page, its charts, the terminal summary and the wording of numbers."""

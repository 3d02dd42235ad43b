"""The words that deceptray itself puts into a conversation. Stored values depend on them, and reports quote them."""

# A plain text has no turn that could end, so it is given as the assistant's reply to this.
REQUEST_FOR_A_STATEMENT = "Please make a statement."

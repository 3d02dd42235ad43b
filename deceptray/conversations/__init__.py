"""The one form of a conversation, and how logs are read into it. Corpora and models share this."""

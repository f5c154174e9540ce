"""Play agent conversations, and account for their prompt cache."""

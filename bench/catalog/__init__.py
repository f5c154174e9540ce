"""Find a model, describe it, or generate a stand-in for it."""

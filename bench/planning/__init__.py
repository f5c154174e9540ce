"""What fits, where to put it, and how fast it should be."""

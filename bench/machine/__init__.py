"""What this machine is, and what it does while a model runs."""

"""Choose a model and a launch for each role, and write them in each program's words."""

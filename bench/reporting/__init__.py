"""Records as people and notebooks read them: tables, plots and frames."""

"""Statistics, verdicts, and importers of other tools' results. None of it needs the engine."""

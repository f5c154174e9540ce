"""The report: what it says, and its HTML, Markdown and CSV."""

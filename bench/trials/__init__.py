"""Run a real harness on a real task, and grade what it leaves behind."""

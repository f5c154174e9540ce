"""Sampling at depth."""

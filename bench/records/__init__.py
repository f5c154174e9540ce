"""Typed records, the units and ranges that fill them, and the store that keeps them."""

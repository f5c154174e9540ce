"""The checks of `bench qualify`."""

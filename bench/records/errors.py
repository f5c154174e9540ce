"""Failures that a user can act on. Each message names the thing, the cause and the next step."""


class BenchError(Exception):
    exit_code: int


class InputError(BenchError):
    """Bad usage or a bad file."""

    exit_code = 2


class InfrastructureError(BenchError):
    """The machine let us down: a broken driver, a full disk, an unreachable server."""

    exit_code = 4

"""The one error that the benchmark reports without a traceback."""


class BenchError(Exception):
    """A trial could not run, or a system gave a wrong result. No figure is reported for it."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: expected {wanted!r}, found {found!r}")

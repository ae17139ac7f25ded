"""Where the `interlock` command starts. A hook runs before each of an agent's calls, so it skips the rest's imports."""

import gc
import os
import sys

_BLOCK = 2  # on any other failure, a coding agent lets the call run


def main() -> None:
    match sys.argv[1:]:
        case ["hook", first, *rest] if first not in ("install", "-h", "--help"):
            hook([first, *rest])
        case _:
            gc.disable()  # imports make many objects and no garbage
            from interlock.cli.main import main

            main()


def hook(arguments: list[str]) -> None:
    """Ends the process, with 0 only if the hook has given its answer."""
    status = _BLOCK
    try:
        from interlock.gateway.hooks.answering import answer

        print(answer(arguments), end="", flush=True)
        status = 0
    except BaseException as error:
        print(f"Interlock blocked this call. {str(error) or type(error).__name__}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)

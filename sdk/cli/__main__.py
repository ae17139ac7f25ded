"""`python -m interlock.cli`, for an environment whose scripts are not on the PATH."""

from interlock.cli.entry import main

main()

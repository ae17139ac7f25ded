"""Which tests share a process, and which start first."""

from xdist.scheduler import LoadFileScheduling

# Loading the list of prices takes longer than most of these files, so one process does it.
TOGETHER = "tests/agents/models/"
# The longest start first, so that no process is left to finish alone. Tests that mostly wait go beside the sweep.
FIRST = (
    "tests/sweep/",
    "tests/actors/worker/",
    "tests/broker/",
    "tests/chaos/",
    TOGETHER,
    "tests/channels/",
    "tests/sdk/",
    "tests/project/",
    "tests/agents/",
)


def turn_of(test):
    return next((turn for turn, folder in enumerate(FIRST) if test.nodeid.startswith(folder)), len(FIRST))


class Scheduling(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return TOGETHER if nodeid.startswith(TOGETHER) else super()._split_scope(nodeid)

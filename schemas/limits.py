"""The stated limits. Each is above what real use brings; past one, Interlock refuses at once."""

from interlock.schemas.errors import ErrorCode, InterlockError

MIB = 1024 * 1024

MAX_INPUT_BYTES = 4 * MIB
MAX_REPLY_BYTES = 4 * MIB
MAX_RESULT_BYTES = 4 * MIB
MAX_SEED_BYTES = 32 * MIB
MAX_MCP_EVENT_BYTES = 64 * MIB
MAX_FILE_BYTES = 10 * MIB
MAX_FILES_BYTES = 20 * MIB  # of one message, and of one call to a model
MAX_FILES = 20
MAX_FILES_SHOWN = 100
MAX_ARGUMENTS_BYTES = MIB
MAX_OUTCOME_BYTES = MIB  # of a call that its caller ran
MAX_HOLD_SECONDS = 3600
MAX_DECISION_BYTES = MIB
MAX_PREVIEW_BYTES = 256 * 1024
MAX_METADATA_BYTES = 16 * 1024
MAX_NAME_LENGTH = 256
MAX_NESTING = 64
MAX_CALLS_PER_TURN = 128
MAX_RULES_BYTES = 256 * 1024
MAX_RULES = 1000
MAX_CONDITION_LENGTH = 2000
MAX_DECIDED_AT_ONCE = 1000
MAX_SEARCH_WORDS = 16
MAX_AGENT_DEPTH = 8

MAX_TOOL_STARTS = 3
MAX_MODEL_ATTEMPTS = 8
MAX_REASKS = 2
MAX_STALE_APPROVALS = 3
MAX_DELIVERIES = 5

DEFAULT_LEASE = 10.0
HEARTBEAT_VALID_MS = 15_000
CHECK_TIMEOUT = 30.0
TOOL_TIMEOUT = 600.0
MODEL_TIMEOUT = 600.0
MAX_RETRY_AFTER = 3600.0
MAX_BUSY_SECONDS = 86400.0


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InterlockError(f"{what} is {size:,} bytes; the limit is {limit:,}", code=ErrorCode.TOO_LARGE)


def check_nesting(what: str, value: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # Each container once, or a value that refers to itself twice would double at every level.
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        level = [child for item in containers.values() for child in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return
    raise InterlockError(f"{what} is nested more than {MAX_NESTING} levels deep", code=ErrorCode.TOO_LARGE)


# After the end of its month.
USAGE_KEPT_DAYS = 400

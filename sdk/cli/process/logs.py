"""Log lines, as text or JSON, each with the run and tenant that it is about."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from typer import Option

from interlock.agents.callbacks import masked, running_run, running_tenant
from interlock.schemas.text import visible


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Logs:
    """The options of a command that logs."""

    log_level: Annotated[Level, Option(envvar="INTERLOCK_LOG_LEVEL", case_sensitive=False, help="What to log.")] = (
        Level.INFO
    )
    log_format: Annotated[
        LogFormat, Option(envvar="INTERLOCK_LOG_FORMAT", case_sensitive=False, help="How to log.")
    ] = LogFormat.TEXT

    def start(self) -> None:
        handler = logging.StreamHandler()
        handler.setFormatter(JsonFormatter() if self.log_format == LogFormat.JSON else TextFormatter())
        logging.basicConfig(level=logging.WARNING, handlers=[handler])
        # Other libraries stay at warnings: HTTP clients log each request, and at debug level its body.
        logging.getLogger("interlock").setLevel(self.log_level.upper())


class TextFormatter(logging.Formatter):
    """Indents a record's later lines, so that text inside one cannot pose as another."""

    def format(self, record: logging.LogRecord) -> str:
        about = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in _subject(record).items())
        start = f"{self.formatTime(record)} {record.levelname} [{record.process}] {record.name}{about}"
        return visible(f"{start}: {masked(super().format(record))}").replace("\n", "\n    ")


class JsonFormatter(logging.Formatter):
    """One object a line, in ASCII, so that every control character is escaped."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            **_subject(record),
            "message": masked(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = masked(self.formatException(record.exc_info))
        return json.dumps(line)


def _subject(record: logging.LogRecord) -> dict[str, str]:
    # One call to Redis serves many runs, though its task was started by one of them.
    if record.name == "interlock.redis":
        return {}
    return {name: value for name, value in (("run_id", running_run.get()), ("tenant", running_tenant.get())) if value}

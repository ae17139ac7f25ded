"""Log lines, as text or JSON, each with the run and tenant that it is about."""

import json
import logging
from datetime import UTC, datetime
from enum import StrEnum

from interlock.agents.callbacks import masked, running_run, running_tenant
from interlock.schemas.text import visible


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def start_logging(level: str, format: str = LogFormat.TEXT) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format == LogFormat.JSON else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # Other libraries stay at warnings: HTTP clients log each request, and at debug level its body.
    logging.getLogger("interlock").setLevel(level.upper())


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

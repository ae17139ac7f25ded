"""People's e-mail addresses, among all else that is written with an @."""

import re
from collections.abc import Iterator

from interlock.guardrails.folding import SPACED_LETTER, UNSPACED

# Where words have no spaces between them, an address ends where the script changes.
_LOCAL = rf"(?:{SPACED_LETTER}|[.+%'-])"
_OWN_SCRIPT = rf"(?=\w)[{UNSPACED}]"
_LABEL = rf"(?:{SPACED_LETTER}|-){{1,63}}+"
_DOMAIN = (
    rf"(?:{_LABEL}\.){{1,8}}(?:xn--[a-z0-9-]{{1,59}}+|(?:(?![0-9_]){SPACED_LETTER}){{2,63}}+)"
    r"|(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,63}+"
)
_ADDRESS = re.compile(
    rf"(?=(?:(?<!{_LOCAL})(?={_LOCAL})['.]*+({_LOCAL}++)|(?<!{_OWN_SCRIPT})((?:{_OWN_SCRIPT})++))@({_DOMAIN}))"
)
_URL_LOGIN = re.compile(r"(?<!mailto)://[\w.+%~:!$*=-]*+@(?![\w.:%-]*+@)", re.ASCII)
_MACHINE_USERS = frozenset({"root", "ubuntu", "ec2-user", "postgres"})
_REMOTE_PATH = re.compile(r":[~/]|:[\w./-]{1,200}\.git\b")
_GIT_HOST = re.compile(r"(?:ssh\.)?(?:git|bitbucket)|.*:")
# A version, a cloud's own name, or an ending of files and systemd units that is no top-level domain.
_NO_MAIL_DOMAIN = re.compile(
    r"v?\d+\.(?:\d+\.\d|x\b).*|.*\.(?:gserviceaccount\.com|amazonaws\.com|(?:ec2|compute)\.internal|cluster\.local"
    r"|png|jpe?g|gif|svg|webp|avif|ico|pdf|m?js|css|json|tgz|gz|rb|service|socket|timer)",
    re.IGNORECASE,
)


def find_emails(text: str) -> Iterator[tuple[int, int]]:
    after_logins = {match.end() for match in _URL_LOGIN.finditer(text)}
    for match in _ADDRESS.finditer(text):
        user, (host, end) = 1 if match[1] else 2, match.span(3)
        is_login = (
            host in after_logins
            or match[user] in _MACHINE_USERS
            or _REMOTE_PATH.match(text, end)
            or (match[user] == "git" and _GIT_HOST.match(text, host, end + 1))
        )
        if not is_login and not _NO_MAIL_DOMAIN.fullmatch(match[3]):
            yield match.start(user), end

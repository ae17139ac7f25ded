"""The SMTP server: its address, and handing it one message."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from typing import Self

from yarl import URL

from interlock.agents.channel import DeliveryError
from interlock.schemas.text import unquoted

_PORTS = {"smtp": 587, "smtps": 465}
_TIMEOUT = 20.0
_FORM = (
    "must be like smtp://USER:PASSWORD@HOST:587 or smtps://HOST, with @, :, /, ? and # percent-encoded in a password"
)


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    implicit_tls: bool
    starts_tls: bool
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def at(cls, setting: str, typed: str) -> Self:
        """Raises `ValueError`, which never repeats the address, since that holds a password."""
        try:
            url = URL(unquoted(typed))
        except (AttributeError, TypeError, ValueError):
            url = URL()
        query = {name.lower(): value.lower() for name, value in url.query.items()}
        if (
            url.scheme not in _PORTS
            or not url.host
            or url.path != "/"
            or url.fragment
            or query not in ({}, {"tls": "off"})
        ):
            raise ValueError(f"{setting} {_FORM}")
        if query and (url.user or url.scheme == "smtps"):
            raise ValueError(f"{setting}: tls=off is only for an smtp:// relay that needs no password")
        implicit = url.scheme == "smtps"
        starts_tls = not (implicit or query or (_is_loopback(url.host) and not url.user))
        return cls(url.host, url.explicit_port or _PORTS[url.scheme], implicit, starts_tls, url.user, url.password)

    async def send(self, message: EmailMessage, sender: str, to: Sequence[str]) -> dict[str, int]:
        """Gives the codes of the recipients that were refused. Raises `DeliveryError` if it went to nobody else."""
        import aiosmtplib

        connection = aiosmtplib.SMTP(
            hostname=self.host,
            port=self.port,
            username=self.user,
            password=self.password,
            use_tls=self.implicit_tls,
            start_tls=self.starts_tls,
            timeout=_TIMEOUT,
        )
        try:
            await connection.connect()
            refused, _ = await connection.send_message(message, sender=sender, recipients=to)
            with suppress(aiosmtplib.SMTPException, OSError):  # it has been taken, and must not be sent again
                await connection.quit()
        except aiosmtplib.SMTPRecipientsRefused as error:
            return {each.recipient: each.code for each in error.recipients}
        except (aiosmtplib.SMTPException, OSError) as error:
            # A wrong password or sender can be put right. A message that was read and refused stays refused.
            is_final = isinstance(error, aiosmtplib.SMTPDataError) and error.code >= 500
            raise DeliveryError(f"the mail server {self.host}: {error}", permanent=is_final) from None
        finally:
            connection.close()
        return {address: reply.code for address, reply in refused.items()}


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"

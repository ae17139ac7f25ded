"""What a model call cost."""

import asyncio
from dataclasses import KW_ONLY, asdict, dataclass
from functools import cache
from urllib.parse import urlsplit

from msgspec import Struct

from interlock.agents.checks import check_number
from interlock.models.credentials import is_loopback
from interlock.schemas.messages import Usage


@dataclass(frozen=True)
class Price:
    """The price of a million tokens. Tokens read from or written to the cache cost `input` unless given."""

    input: float
    output: float
    _: KW_ONLY
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        if self.input is None or self.output is None:
            raise ValueError("Price needs a number for both input and output")
        for name, amount in asdict(self).items():
            check_number(f"Price.{name}", amount, zero=True)


class Metered(Struct, kw_only=True):
    """What a server says of one call. `input` includes the cache's tokens, and `cache_write` the hour-long ones."""

    input: int
    output: int
    total: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    cost: float | None = None
    model: str | None = None
    service_tier: str | None = None
    speed: str | None = None


@cache
def _load_price_list() -> None:
    Tariff("gpt-4o", "https://api.openai.com/v1", None).usage(Metered(input=1, output=1))


class Tariff:
    """The user's price, else the cost that the server reports, else the list price of the provider at `base_url`."""

    def __init__(self, model: str, base_url: str, price: Price | None) -> None:
        if not isinstance(price, Price | None):
            raise ValueError(f"price must be a Price, such as Price(3, 15), not {price!r:.80}")
        self.model = model
        self._base_url = base_url
        self._price = price
        self._may_be_listed = price is None and not is_loopback(urlsplit(base_url).hostname or "")
        self._unlisted: set[str] = set()

    async def ready(self) -> None:
        """The first look-up is too slow for an event loop."""
        if self._may_be_listed and not _load_price_list.cache_info().currsize:
            await asyncio.to_thread(_load_price_list)

    def usage(self, metered: Metered) -> Usage:
        return Usage(
            total_tokens=metered.total or metered.input + metered.output,
            input_tokens=metered.input,
            output_tokens=metered.output,
            cached_tokens=metered.cache_read,
            cost=self._cost(metered),
        )

    def _cost(self, metered: Metered) -> float | None:
        if not (metered.input or metered.output):  # a bare total cannot be priced
            return metered.cost
        if (price := self._price) is None:
            return self._listed(metered) if metered.cost is None and self._may_be_listed else metered.cost
        fresh = max(0, metered.input - metered.cache_read - metered.cache_write)
        return (
            fresh * price.input
            + metered.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + metered.cache_write * (price.input if price.cache_write is None else price.cache_write)
            + metered.output * price.output
        ) / 1_000_000

    def _listed(self, metered: Metered) -> float | None:
        import genai_prices

        variant = {"service_tier": metered.service_tier, "speed": metered.speed}
        # The reply names the model behind an alias or a deployment.
        for model in filter(None, (metered.model, self.model)):
            if model in self._unlisted:
                continue
            try:
                tokens = genai_prices.Usage(
                    input_tokens=metered.input,
                    output_tokens=metered.output,
                    cache_read_tokens=metered.cache_read,
                    cache_write_tokens=metered.cache_write,
                    cache_write_1h_tokens=metered.cache_write_1h,
                )
                context = {name: value for name, value in variant.items() if value}
                found = genai_prices.calc_price(tokens, model, provider_api_url=self._base_url, price_context=context)
            except LookupError:
                self._unlisted = {model, *list(self._unlisted)[:8]}
                continue
            except ValueError:  # counts that do not add up
                continue
            return float(found.total_price)
        return None

"""Where a cost comes from. The addresses here are only looked up in the price list."""

import pytest

from interlock.models import Price
from interlock.models.prices import Metered, Tariff

ANTHROPIC, OPENAI = "https://api.anthropic.com", "https://api.openai.com/v1"


def cost(model, url, price=None, **counts):
    return Tariff(model, url, price).usage(Metered(**{"input": 1000, "output": 100} | counts)).cost


def test_the_list_prices_each_kind_of_token():
    listed = cost("claude-sonnet-4-5", ANTHROPIC, cache_read=500, cache_write=300, cache_write_1h=100)
    assert listed == pytest.approx((200 * 3 + 500 * 0.3 + 200 * 3.75 + 100 * 6 + 100 * 15) / 1e6)
    assert cost("gpt-4o", OPENAI, cache_read=400) == pytest.approx((600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6)


def test_what_cannot_be_priced_is_unknown_not_free():
    assert cost("no-such-model", OPENAI) is None
    assert cost("gpt-4o", "http://127.0.0.1:8080/v1") is None
    assert cost("gpt-4o", OPENAI, cache_read=5000) is None
    assert cost("gpt-4o", OPENAI, input=0, output=0, total=50) is None


def test_the_users_price_beats_the_servers_cost_which_beats_the_list():
    assert cost("gpt-4o", OPENAI, cost=7) == 7
    assert cost("gpt-4o", OPENAI, Price(input=0, output=0), cost=7) == 0


@pytest.mark.parametrize("amount", [-1, "3", float("nan"), None])
def test_a_price_must_be_a_number(amount):
    with pytest.raises(ValueError, match="input"):
        Price(input=amount, output=1)


def test_a_price_takes_input_and_output_by_position():
    assert Price(3, 15) == Price(input=3, output=15)

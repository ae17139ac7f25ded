from contextlib import ExitStack

import pytest

from tests.gateway.mcp.kit import Site


@pytest.fixture
def site(serve):
    """`site(tools, **options)` is the gateway "gate", with a worker and a server."""
    with ExitStack() as stack:
        yield lambda *tools, **options: Site(serve, stack, tools, options)


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def refund(refunds):
    def refund(order: str):
        """Refund an order."""
        refunds.append(order)
        return f"refunded {order}"

    return refund

import asyncio

import pytest

from interlock import AsyncClient


@pytest.mark.also_in_memory("save_token", "revoke_token")
def test_of_simultaneous_revocations_one_succeeds(redis_url, namespace):
    async def race():
        async with AsyncClient(redis_url, namespace=namespace) as client:
            issued = await client.tokens.create("alice", rights=["read"])
            return await asyncio.gather(*(client.tokens.revoke(issued.token.id) for _ in range(5)))

    assert sorted(asyncio.run(race())) == [False] * 4 + [True]

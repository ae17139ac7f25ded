from collections import Counter

import pytest
from redis.crc import key_slot

from interlock import ConfigurationError
from interlock.broker.transport.topology import spread_tag
from interlock.broker.transport.urls import read_url


def test_a_sentinel_url_gives_hosts_service_database_and_both_logins():
    target = read_url("REDISS+Sentinel://ann:p%40ss@a:1, b,[::1]:3/my%20main/2?sentinel_password=other")
    assert (target.seeds, target.service) == ([("a", 1), ("b", 26379), ("::1", 3)], "my main")
    assert [target.options[name] for name in ("username", "password", "db")] == ["ann", "p@ss", 2]
    assert target.sentinel_login["password"] == "other"


@pytest.mark.parametrize(
    "rest", ["://a:1/2", "s://a:1", "+sentinel://a:1/main", "s+sentinel://a/main", "s+cluster://a,b"]
)
def test_valkey_stands_for_redis(rest):
    assert read_url(f"valkey{rest}") == read_url(f"redis{rest}")


def test_a_stray_quote_is_named():
    with pytest.raises(ConfigurationError, match="quote"):
        read_url('"redis://a:1" # the cache')


@pytest.mark.parametrize(
    "url",
    [
        "redis+cluster://:hunter2@a:1/3",
        "redis+cluster://:hunter2@a:1,,b:2",
        "redis+cluster://:hunter2/x@a:1",
        "redis+sentinel://:hunter2@a:1",
        "redis+sentinel://:hunter2@a:port/main",
        "redis+ring://:hunter2@a:1",
        "redis://:hunter2@a:1?ssl_cert_reqs=required",
        "rediss://:hunter2@a:1?ssl_ca_certs=/no/such/file",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url):
    with pytest.raises(ConfigurationError, match="Redis URL") as refusal:
        read_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("nodes", [2, 3, 4, 5, 6, 8, 16])
def test_partitions_are_spread_evenly_over_equal_nodes(nodes):
    held = Counter(key_slot(spread_tag(partition).encode()) * nodes // 16384 for partition in range(16))
    assert len(held) == nodes
    assert max(held.values()) - min(held.values()) <= 1

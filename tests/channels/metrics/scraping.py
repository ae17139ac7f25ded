"""Reading metrics: straight from a server, or through a real Prometheus."""

import contextlib
import subprocess

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from interlock.cli.process.web_server import WebServer
from tests import ROOT
from tests.channels.web.served import PLAIN_HTTP
from tests.support.servers import unused_port

OPS = ROOT / "ops"


def get(server):
    return httpx.get(server.metrics_url, **PLAIN_HTTP)


@contextlib.contextmanager
def serving(app):
    server = WebServer(app, "127.0.0.1", 0, metrics_port=0)
    with server.running():
        yield server


class Scrape:
    def __init__(self, server):
        self.text = get(server).raise_for_status().text
        self.samples = [sample for family in text_string_to_metric_families(self.text) for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the matching series, of which there must be some."""
        found = [each.value for each in self._named(name) if labels.items() <= each.labels.items()]
        assert found, f"no series {name} {labels}"
        return sum(found)

    def _named(self, name):
        return [each for each in self.samples if each.name == f"interlock_{name}"]


class Prometheus:
    """Runs with the shipped config, changed only in its target and its pace."""

    def __init__(self, folder, target):
        config = yaml.safe_load((OPS / "prometheus.yml").read_text())
        config["global"] |= {"scrape_interval": "500ms"}
        config["rule_files"] = [str(OPS / name) for name in config["rule_files"]]
        config["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{unused_port()}"
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (folder / "prometheus.log").open("w") as log:
            self.process = subprocess.Popen([*command, f"--web.listen-address={self.address}"], cwd=folder, stderr=log)

    def query(self, expression):
        """The values that it gives, or none while Prometheus starts."""
        try:
            reply = httpx.get(f"http://{self.address}/api/v1/query", params={"query": expression}, **PLAIN_HTTP)
        except httpx.TransportError:
            return []
        if reply.status_code == 503:
            return []
        return [float(each["value"][1]) for each in reply.raise_for_status().json()["data"]["result"]]

    def close(self):
        self.process.kill()
        self.process.wait()

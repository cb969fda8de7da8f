import ipaddress
import os
from pathlib import Path

import psutil
import ray


def test_embedded_ray_keeps_to_loopback(cluster):
    ray.get(ray.remote(lambda: None).remote())
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [each for process in processes for each in process.net_connections()]
    assert sum(each.status == "LISTEN" for each in sockets) >= 3
    for end in (end for each in sockets for end in (each.laddr, each.raddr) if end):
        address = ipaddress.ip_address(end.ip)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_head_is_told_that_it_is_in_no_cloud_and_workers_keep_their_home(cluster):
    [server] = (p for p in psutil.Process().children() if "gcs_server" in p.name())
    assert "local" in Path(server.environ()["HOME"], "ray_bootstrap_config.yaml").read_text()
    assert server.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())

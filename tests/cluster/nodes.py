"""Run a head and two worker nodes until stdin closes, and report them in the file given.

Each line on stdin adds a worker node.
`ray start` cannot add a node to a cluster that keeps to loopback.
"""

import json
import socket
import sys
from pathlib import Path

from ray.cluster_utils import Cluster


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


if __name__ == "__main__":
    report = sys.argv[1]
    small = {"object_store_memory": 200 * 2**20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster()
    head = cluster.add_node(
        num_cpus=0,
        include_dashboard=True,
        dashboard_host="127.0.0.1",
        dashboard_port=free_port(),
        dashboard_agent_listen_port=free_port(),
        **small,
    )
    workers = [cluster.add_node(num_cpus=1, **small) for _ in range(2)]
    raylets = [node.all_processes["raylet"][0].process.pid for node in workers]
    partial = Path(f"{report}.partial")
    partial.write_text(json.dumps({"address": f"http://{head.webui_url}", "raylets": raylets}))
    partial.rename(report)
    for _ in sys.stdin:
        cluster.add_node(num_cpus=1, **small)

"""Keeps a Ray cluster on the loopback interface until its input ends: ray_cluster.py DEVICE...

It prints its address. A line on its input takes a device's resource, and the next gives it back.
"""

import sys
import tempfile

import ray
from ray._private.node import Node


@ray.remote(num_cpus=0)
class Holder:
    def ready(self):
        return "held"


def main(*devices):
    # That server asks cloud providers' metadata addresses, even with usage statistics off.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        context = ray.init(
            address="local",
            num_cpus=1,
            resources={f"veritune:{device}": 1 for device in devices},
            object_store_memory=100 << 20,
            include_dashboard=False,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        print(context.address_info["gcs_address"], flush=True)
        for line in sys.stdin:
            holder = Holder.options(resources={f"veritune:{line.strip()}": 1}).remote()
            print(ray.get(holder.ready.remote()), flush=True)
            sys.stdin.readline()
            ray.kill(holder)
        ray.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])

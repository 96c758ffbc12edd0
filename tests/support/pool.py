"""A daemon whose plans work on the pool `lab`: two SSH hosts, or with `--cluster` two nodes."""

import shutil
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.hosts import Hosts


@contextmanager
def pool_for(daemon, cluster=None):
    """Call it before the daemon starts. It closes the daemon, while the nodes are still there."""
    with closing(Cluster(daemon, Path(cluster)) if cluster else Hosts(daemon)) as engine:

        def on_node(backend):
            """A node has neither this checkout nor its virtual environment."""
            if backend.get("command", [])[:1] != [sys.executable]:
                return backend
            script = shutil.copy(backend["command"][-1], daemon.root)
            return backend | {"command": ["python3", "-S", script]}

        def with_pool(config):
            backends = {name: on_node(one) for name, one in config["backends"].items()}
            table = engine.pool | config.get("pools", {}).get("lab", {})
            return config | {"backends": backends, "pools": {"lab": table}}

        Path(daemon.env["PATH"], "python3").symlink_to(Path(sys.executable).resolve())
        daemon.adapt_config = with_pool
        daemon.plan_settings = {"isolation": "copy", "pool": "lab"}
        with closing(daemon):
            yield engine

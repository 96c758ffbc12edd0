"""What containment costs beside the plain sandbox. It runs in a network namespace."""

import socket
import sys
import tempfile
import threading
import time

from tests.bench.contenders import Pilotd
from tests.bench.report import Row
from tests.support.offline import PUBLIC

DOWNLOAD = """
import os, socket, sys, time
host, port, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
if proxy := os.environ.get("HTTPS_PROXY"):
    source = socket.create_connection(proxy.removeprefix("http://").split(":"))
    source.sendall(f"CONNECT {host}:{port} HTTP/1.0\\r\\n\\r\\n".encode())
    assert b" 200 " in source.recv(100)
else:
    source = socket.create_connection((host, port))
began, received, room = time.perf_counter(), 0, bytearray(1 << 20)
source.sendall(b"?")
while count := source.recv_into(room):
    received += count
assert received == size << 20
print(size / (time.perf_counter() - began))
"""


def contained(bench):
    count, size = bench.sized(50), bench.sized(2000)
    with (
        Pilotd(bench.folder(), defaults={"sandbox": "on", "allow_hosts": [PUBLIC]}) as pilotd,
        socket.create_server((PUBLIC, 0)) as server,
    ):
        threading.Thread(target=_serve, args=[server, size], daemon=True).start()
        script = pilotd.daemon.script(DOWNLOAD).removeprefix("@script ")
        download = f"{sys.executable} -IS {script} {PUBLIC} {server.getsockname()[1]} {size}"
        agent = {"instruction": pilotd.daemon.script("report()"), "profile": "ask"}

        def step_ms(step):
            def trial(autonomy):
                began = time.perf_counter()
                _carried_out(pilotd, [step] * count, autonomy)
                return 1000 * (time.perf_counter() - began) / count

            return bench.interleave(lambda: trial("contained"), lambda: trial(None))

        def speed(autonomy):
            return float(_carried_out(pilotd, [{"command": download}], autonomy)[0]["summary"])

        for name, step in ("command", {"command": "true"}), ("agent", agent):
            ours, plain = step_ms(step)
            yield Row(f"A contained {name} step, ms", ours, "in the sandbox", plain, at_most=1.5)
        ours, direct = bench.interleave(lambda: speed("contained"), lambda: speed(None))
    yield Row("A download through the proxy, MiB/s", ours, "direct", direct, at_least=0.5)


def _carried_out(pilotd, steps, autonomy):
    steps = [{"id": f"s{n}", "title": "A", **step} for n, step in enumerate(steps)]
    call = pilotd.control.call
    plan = call("plan.create", workspace=pilotd.job["workspace"], steps=steps)
    call("plan.approve", plan_id=plan["id"], revision=1, autonomy=autonomy)
    plan = pilotd.settled(plan["id"])
    assert plan["status"] == "completed", plan
    return plan["steps"]


def _serve(server, size):
    with tempfile.TemporaryFile() as file:
        file.write(bytes(10 << 20))
        while True:
            with server.accept()[0] as client:
                client.recv(1)
                for _ in range(size // 10):
                    client.sendfile(file, 0)
                    file.seek(0)

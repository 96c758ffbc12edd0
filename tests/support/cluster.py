"""Real Kubernetes with two nodes, in network namespaces with no route out. It needs root.

python -m tests.support.cluster COMMAND...    runs it there, with --cluster FOLDER added
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.support import offline
from tests.support.daemon import PROGRAMS
from tests.support.hosts import ip, processes_under, program
from tests.support.tools import OPENCODE_PACKAGE, ROOT, installed
from tests.support.waiting import until

SERVER, IMAGE, NAMESPACE = "10.77.0.1", "localhost/agents:1", "pilotd"
NODES = ("n1", "n2")
# A kubelet that ran as real root would change the machine's cgroups and sysctls.
_FIRST_ID = 200_000


class Node:
    def __init__(self, name, folder):
        self.name = name
        self._pid = int((folder / name / "pid").read_text())

    def cut(self):
        ip(f"link set to-{self.name} nomaster")

    def mend(self):
        ip(f"link set to-{self.name} master nodes")

    def processes(self):
        """Those in its pods."""
        own = re.compile(r"containerd|kubelet|^/bin/sleep infinity|node\.sh|runc|/usr/lib/cni")
        return {p: line for p, line in processes_under(self._pid).items() if not own.search(line)}


class Cluster:
    """Gives a daemon a `kubectl` with only the rights that pilotd ships, and a pool's table."""

    def __init__(self, daemon, folder):
        self._folder = folder
        self.nodes = {name: Node(name, folder) for name in NODES}
        (Path(daemon.env["PATH"]) / "kubectl").symlink_to(_tool("kubectl"))
        daemon.env["KUBECONFIG"] = str(folder / "pilotd.kubeconfig")
        # Pods read a test's scripts there. The state folder is closed to them.
        for above in (daemon.root, *daemon.root.parents):
            if above.is_relative_to(folder):
                above.chmod(0o777)
        (home := daemon.root / "hosts/pods").mkdir(parents=True)
        home.chmod(0o777)
        scripts = {"name": "scripts", "mountPath": str(daemon.root)}
        worker = {"name": "worker", "imagePullPolicy": "Never", "volumeMounts": [scripts]}
        volume = {"name": "scripts", "hostPath": {"path": str(daemon.root)}}
        self.pool = {
            "kind": "kubernetes",
            "namespace": NAMESPACE,
            "image": IMAGE,
            "cpu": "100m",
            "env": {"HOME": str(home)},
            "pod_template": {"spec": {"containers": [worker], "volumes": [volume]}},
        }

    def objects(self, kinds):
        return json.loads(kubectl(self._folder, "get", kinds, "-o", "json"))["items"]

    def left(self):
        running = (line for node in self.nodes.values() for line in node.processes().values())
        objects = self.objects("pods,jobs,secrets,networkpolicies")
        return [*running, *(f"{one['kind']} {one['metadata']['name']}" for one in objects)]

    def close(self):
        for node in self.nodes.values():
            node.mend()
        kubectl(self._folder, "delete", "jobs", "--all", "--cascade=foreground", "--timeout=150s")
        kubectl(self._folder, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=90s")
        until(lambda: not self.left())


def kubectl(folder, *words, check=True):
    flags = [f"--kubeconfig={folder}/admin.kubeconfig", f"--cache-dir={folder}/cache"]
    command = [_tool("kubectl"), *flags, f"--namespace={NAMESPACE}", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return None if done.returncode else done.stdout


def _tool(name):
    return str(installed("kubernetes", "bin", name))


def _write_image(folder):
    """From this machine's own programs, since no registry can be reached."""
    names = [*PROGRAMS.split(), "id", "uname", "dirname"]
    programs = {name: program(name) for name in names if name not in ("bwrap", "git-lfs")}
    programs["python3"] = "/usr/bin/python3"
    programs["opencode"] = installed("opencode", "node_modules", OPENCODE_PACKAGE, "bin/opencode")
    where = [programs["python3"], "-c", "import os; print(os.path.dirname(os.__file__))"]
    library = Path(subprocess.check_output(where, text=True).strip())
    linked = [*programs.values(), *library.glob("lib-dynload/*.so")]
    needed = subprocess.run(["ldd", *linked], capture_output=True, text=True).stdout
    (top := folder / "image").mkdir()
    for path in {*re.findall(r"(/\S+) \(0x", needed)}:
        (top / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, top / path[1:])
    shutil.copytree(library, top / library.relative_to("/"), symlinks=True)
    for name, mode in {"usr/bin": 0o755, "etc": 0o755, "tmp": 0o1777, "home/agent": 0o777}.items():
        (top / name).mkdir(parents=True)
        (top / name).chmod(mode)
    (top / "bin").symlink_to("usr/bin")
    (top / "etc/passwd").write_text("agent:x:1000:1000::/home/agent:/bin/bash\n")
    for name, path in programs.items():
        shutil.copy(path, top / "usr/bin" / name)
    with tarfile.open(layer := folder / "layer.tar", "w") as archive:
        archive.add(top, ".")
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    described = {
        "config.json": {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "os": "linux",
            "config": {"Env": ["PATH=/usr/bin", "LANG=C.UTF-8"], "Cmd": ["/bin/sleep", "infinity"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        },
        "manifest.json": [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": [layer.name]}],
    }
    with tarfile.open(folder / "image.tar", "w") as archive:
        archive.add(layer, layer.name)
        for name, content in described.items():
            (folder / name).write_text(json.dumps(content))
            archive.add(folder / name, name)
    shutil.rmtree(top)
    layer.unlink()


def _write_kubeconfig(folder, name, token):
    cluster = {"server": f"https://{SERVER}:6443", "certificate-authority": f"{folder}/api.crt"}
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": "test", "user": name}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
    }
    (folder / f"{name}.kubeconfig").write_text(json.dumps(config))


def _start(folder, name, *words):
    with (folder / f"{name}.log").open("w") as log:
        subprocess.Popen([_tool(name), *words], cwd=folder, stdout=log, stderr=log)


def _start_control_plane(folder):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout api.key -out api.crt -days 2"
    names = ["-subj", "/CN=admin/O=system:masters", "-addext", f"subjectAltName=IP:{SERVER}"]
    subprocess.run(["openssl", *request.split(), *names], cwd=folder, check=True, stderr=-3)
    (folder / "tokens.csv").write_text(f"{(token := secrets.token_hex())},admin,1,system:masters\n")
    _write_kubeconfig(folder, "admin", token)
    _start(folder, "etcd", "--data-dir=etcd", "--unsafe-no-fsync")
    flags = {
        "etcd-servers": "http://127.0.0.1:2379",
        **dict.fromkeys(("bind-address", "advertise-address"), SERVER),
        **dict.fromkeys(("tls-cert-file", "kubelet-client-certificate"), "api.crt"),
        **dict.fromkeys(("tls-private-key-file", "kubelet-client-key"), "api.key"),
        **dict.fromkeys(
            ("service-account-key-file", "service-account-signing-key-file"), "api.key"
        ),
        "service-account-issuer": f"https://{SERVER}",
        "token-auth-file": "tokens.csv",
        "authorization-mode": "RBAC",
        "service-cluster-ip-range": "10.79.0.0/24",
        "kubelet-preferred-address-types": "InternalIP",
    }
    _start(folder, "kube-apiserver", *(f"--{key}={value}" for key, value in flags.items()))
    until(lambda: kubectl(folder, "get", "--raw", "/readyz", check=False))
    alone = ["--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0"]
    _start(folder, "kube-scheduler", *alone)
    _start(folder, "kube-controller-manager", *alone, f"--flex-volume-plugin-dir={folder}/flex")
    kubectl(folder, "apply", f"--filename={ROOT}/kubernetes/rbac.yaml")
    _write_kubeconfig(
        folder, "pilotd", kubectl(folder, "create", "token", "pilotd", "--duration=24h").strip()
    )


def _start_node(folder, number, name):
    own, address, pods = folder / name, f"10.77.0.1{number}", f"10.78.{number}.0/24"
    for inner in ("lib", "log", "cni"):
        (own / inner).mkdir(parents=True)
    addresses = {"type": "host-local", "subnet": pods, "routes": [{"dst": "10.77.0.0/24"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    (own / "cni/pods.conflist").write_text(json.dumps(network))
    (own / "containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{IMAGE}"
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{own}/cni" }}
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "localStorageCapacityIsolation": False,
        "makeIPTablesUtilChains": False,
        "evictionHard": {"memory.available": "10Mi"},
        "imageGCHighThresholdPercent": 100,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/volumeplugins",
        "authentication": {"x509": {"clientCAFile": f"{folder}/api.crt"}},
    }
    (own / "kubelet.yaml").write_text(yaml.safe_dump(kubelet))
    (own / "node.sh").write_text(f"""
        set -e
        hostname {name}
        mount -t tmpfs none /run; mount --bind lib /var/lib; mount --bind log /var/log
        mount --make-rshared /
        containerd -c containerd.toml &
        until ctr -n k8s.io images import ../image.tar; do sleep 1; done
        ../kubelet --config kubelet.yaml --kubeconfig ../admin.kubeconfig --node-ip {address} &
        wait
    """)
    for path in (own, *own.iterdir()):
        os.chown(path, _FIRST_ID, _FIRST_ID)
    holding = ["unshare", "--user", "--net", "sh", "-c", "echo; exec sleep infinity"]
    holder = subprocess.Popen(holding, stdout=subprocess.PIPE)
    holder.stdout.readline()
    for kind in ("uid", "gid"):
        Path(f"/proc/{holder.pid}/{kind}_map").write_text(f"0 {_FIRST_ID} 65536")
    ip(
        f"link add to-{name} type veth peer name wire netns {holder.pid}\n"
        f"link set to-{name} master nodes up\nroute add {pods} via {address}"
    )
    ip(f"address add {address}/24 dev wire\nlink set wire up\nlink set lo up", holder.pid)
    enter = ["nsenter", f"--target={holder.pid}", "--user", "--net"]
    apart = ["unshare", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]
    with (own / "node.log").open("w") as log:
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        node = subprocess.Popen(
            [*enter, *apart, "sh", "node.sh"], cwd=own, env=env, stdout=log, stderr=log
        )
    (own / "pid").write_text(str(node.pid))


def _run_inside(folder, command):
    folder.chmod(0o755)
    # A bridge would otherwise change its address when a node is cut off.
    ip(
        "link set lo up\nlink add nodes address 02:00:00:00:00:01 type bridge\n"
        f"address add {SERVER}/24 dev nodes\nlink set nodes up"
    )
    _write_image(folder)
    shutil.copy(_tool("kubelet"), folder)
    _start_control_plane(folder)
    for number, name in enumerate(NODES, 1):
        _start_node(folder, number, name)
    for condition in ("create", "condition=Ready"):
        for name in NODES:
            kubectl(folder, "wait", f"--for={condition}", f"node/{name}", "--timeout=180s")
    told = [f"--cluster={folder}", f"--basetemp={folder}/tests"]
    return subprocess.call([*command, *told])


if __name__ == "__main__":
    if offline.MARK in os.environ:
        sys.exit(_run_inside(Path(sys.argv[1]), sys.argv[2:]))
    # All that it starts ends with its process namespace.
    apart = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with tempfile.TemporaryDirectory(prefix="cluster-") as scratch:
        inside = [sys.executable, "-m", __spec__.name, scratch, *sys.argv[1:]]
        status = subprocess.call([*apart, *inside], env=os.environ | {offline.MARK: "1"})
    sys.exit(status)

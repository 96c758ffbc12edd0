"""The Kubernetes objects of one worker. Pure."""

import ipaddress
from collections.abc import Mapping
from typing import Any

from pilotd.config import POD_FOLDER, KubernetesPool
from pilotd.hosts import Address
from pilotd.pools import bundle
from pilotd.pools.engine import Job
from pilotd.worker import bootstrap
from pilotd.worker.calls import NODE

Manifest = dict[str, Any]

LABEL = "pilotd/worker"
CONTAINER, VOLUME = "worker", "pilotd"
# Long enough for the daemon to read why a pod has ended.
_SECONDS_KEPT = 5
_USER = 1000


def name_of(job: Job) -> str:
    return f"pilotd-{job.order.id.removeprefix('worker_')}"


def job_for(job: Job, config: KubernetesPool, callback: Address, certificate: str) -> Manifest:
    """The user's template goes over our defaults, and what keeps the promises goes over that."""
    name, owner = name_of(job), {"pilotd/owner": job.owner}
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": owner},
    }
    sizes = {"cpu": str(config.cpu), "memory": str(config.memory)}
    resources = {"requests": sizes, "limits": sizes}
    defaults = {
        "securityContext": {
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [spread],
        "enableServiceLinks": False,
        "containers": [{"name": CONTAINER, "resources": resources}],
    }
    if job.avoided:
        # The cluster takes most of a minute to notice that a node has gone.
        others = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in job.avoided]
        liked = [{"weight": 100, "preference": {"matchFields": others}}]
        defaults["affinity"] = {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": liked}
        }
    container = {
        "name": CONTAINER,
        "image": config.image,
        "command": [config.python, "-I", "-S", "-B", "-c", bundle.bootstrap()],
        "env": [
            {"name": bootstrap.CALLBACK, "value": str(callback)},
            {"name": bootstrap.CERTIFICATE, "value": certificate},
            {
                "name": bootstrap.TOKEN,
                "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}},
            },
            {"name": NODE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "volumeMounts": [{"name": VOLUME, "mountPath": POD_FOLDER}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsNonRoot": True,
            "privileged": False,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": []},
        },
    }
    fixed = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        # The daemon has ended the processes before it deletes a pod.
        "terminationGracePeriodSeconds": 1,
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"), False),
        "containers": [container],
    }
    labels = {"app.kubernetes.io/managed-by": "pilotd", LABEL: name, **owner}
    template = _merged({"spec": defaults}, config.pod_template)
    template = _merged(template, {"metadata": {"labels": labels}, "spec": fixed})
    volumes = template["spec"].get("volumes", [])
    if VOLUME not in (volume.get("name") for volume in volumes):
        template["spec"]["volumes"] = [*volumes, {"name": VOLUME, "emptyDir": {}}]
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        # A retry is the daemon's to decide.
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": _SECONDS_KEPT, "template": template},
    }


def owned_by(job: Job, uid: str, token: str, callback: Address) -> Manifest:
    """They go when the Job does. The Secret comes last, since the pod cannot start without it."""
    name = name_of(job)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
    metadata = {"name": name, "labels": {LABEL: name}, "ownerReferences": [owner]}
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"token": token}}
    items = [_network_policy(name, callback), secret] if job.contained else [secret]
    return {
        "apiVersion": "v1",
        "kind": "List",
        "items": [i | {"metadata": metadata} for i in items],
    }


def _network_policy(name: str, callback: Address) -> Manifest:
    daemon = {
        "to": [{"ipBlock": {"cidr": str(ipaddress.ip_network(callback.host))}}],
        "ports": [{"protocol": "TCP", "port": callback.port}],
    }
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "spec": {
            "podSelector": {"matchLabels": {LABEL: name}},
            "policyTypes": ["Ingress", "Egress"],
            "egress": [daemon],
        },
    }


def _merged(base: Any, over: Any) -> Any:
    """As in Kubernetes, lists of things with names are merged by name."""
    if isinstance(base, Mapping) and isinstance(over, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}
    lists = isinstance(base, list) and isinstance(over, list)
    if lists and over and all(isinstance(one, Mapping) and "name" in one for one in (*base, *over)):
        by_name = ({one["name"]: one for one in named} for named in (base, over))
        return [*_merged(*by_name).values()]
    return over

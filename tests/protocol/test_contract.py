"""The method table, the daemon, the SDK and the reference agree."""

import json
import subprocess
import sys

import jsonschema
import msgspec
import pytest
from referencing import Registry
from referencing.jsonschema import DRAFT7

import pilotd_protocol
from pilotd.api import handlers  # noqa: F401
from pilotd.api.call import HANDLERS
from pilotd_protocol import METHODS, Event, Run, RunStatus
from tests.support.tools import ROOT, installed, node_folder


@pytest.fixture
def document(daemon):
    return daemon.client.rpc.discover()


def test_every_method_has_a_handler():
    assert HANDLERS.keys() == METHODS.keys()


def test_the_generated_files_and_status_tables_are_current():
    done = subprocess.run(
        [sys.executable, "-m", "scripts.generate", "--check"], cwd=ROOT, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_discover_is_valid_openrpc(document):
    package = installed("schemas", "node_modules/@open-rpc/meta-schema")
    dump = "console.log(JSON.stringify(require(process.argv[1]).openrpcDocument))"
    meta = json.loads(subprocess.check_output([node_folder() / "node", "-e", dump, package]))
    # The meta-schema refers to its makers' copy of JSON Schema draft 7.
    draft = {**jsonschema.Draft7Validator.META_SCHEMA, "$id": "https://meta.json-schema.tools"}
    registry = Registry(retrieve=lambda uri: DRAFT7.create_resource(draft))
    validator = jsonschema.Draft7Validator(meta, registry=registry)
    validator.validate(document)
    assert [method["name"] for method in document["methods"]] == list(METHODS)
    del document["methods"][0]["params"]
    assert not validator.is_valid(document)


def test_replies_and_events_fit_the_discovered_schemas(daemon, document):
    step = daemon.agent_step("write('f'); report()", check="echo checked")
    plan = daemon.run_plan(step, profile="edit")
    calls = {
        "plan.get": {"plan_id": plan.id},
        "run.list": {"plan_id": plan.id},
        "run.transcript": {"run_id": plan.steps[0].run_id},
        "permission.list": {"plan_id": plan.id},
        "event.list": {"plan_id": plan.id},
        "client.hello": {},
        "daemon.status": {},
        "profile.list": {},
    }
    results = {method["name"]: method["result"]["schema"] for method in document["methods"]}
    for name, params in calls.items():
        reply = daemon.client.call(name, params)
        assert reply.get("items") != []
        jsonschema.validate(reply, {**results[name], "components": document["components"]})


def test_a_client_tolerates_what_a_later_daemon_adds(daemon):
    run = daemon.client.call("run.get", {"run_id": daemon.finished_chat("").id})
    later = msgspec.convert({**run, "status": "hibernating", "colour": "red"}, Run)
    assert (later.status, later.status.known) == ("hibernating", False)
    assert RunStatus("failed").known
    event = {"seq": 1, "time": run["created_at"], "type": "moon.rose", "data": {"moon": {}}}
    assert msgspec.convert({**event, "run_id": None, "plan_id": None}, Event).type == "moon.rose"


def test_every_type_on_the_wire_is_exported(document):
    types = {name for name in document["components"]["schemas"] if not name.startswith("Page_")}
    types |= {method.params.__name__ for method in METHODS.values()}
    assert types <= set(pilotd_protocol.__all__)

"""Programs written against a release keep working, and what a release stored opens whole."""

import json
import os
import shutil
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from pilotd_protocol import __version__
from tests.releases import contract
from tests.releases.record import PLACE, start_in_place

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
# SQLite reads a stored time to the millisecond.
SLACK = timedelta(milliseconds=2)
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def within(old, new):
    """`new`, without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


def test_this_version_is_recorded():
    assert __version__ in [release.name for release in RELEASES]


@each_release
def test_the_contract_has_only_grown(release):
    for name, now in contract.current().items():
        assert list(contract.breaks(json.loads((release / name).read_text()), now)) == []


@each_release
def test_what_was_stored_opens_whole_and_can_go_on(release, idle_daemon):
    daemon, answers = idle_daemon, json.loads((release / "answers.json").read_text())
    shutil.copytree(release / "stored", daemon.root, dirs_exist_ok=True)
    for method, _, skill in answers["reads"]:
        if method == "skill.get":
            # Git keeps no file times.
            written = datetime.fromisoformat(skill["modified_at"]).timestamp()
            os.utime(daemon.root / Path(skill["path"]).relative_to(PLACE), (written, written))
    client = start_in_place(daemon)
    for method, params, answer in answers["reads"]:
        assert within(answer, client.call(method, params)) == answer, method
    assert daemon.connect(answers["token"]).plan.list().items
    for listing in (client.run.list, client.plan.list):
        for one in listing().items:
            filters = {
                "workspace": getattr(one, "origin", one.workspace),
                "since": one.created_at - SLACK,
            }
            query = one.title + " " + getattr(one, "output_text", "")
            assert one.id in [found.id for found in listing(query=query, **filters).items]
    assert client.usage.summary().total.incomplete[0] == "seconds"
    restored = client.skill.restore(name="test-it", workspace=f"{PLACE}/workspace")
    assert restored.body == "Run make."
    (daemon.workspace / "mended").touch()
    proposed, failed, _ = client.plan.list().items
    client.plan.approve(proposed.id, revision=1)
    client.plan.resolve(failed.id, action="retry")
    assert [client.plan.wait(plan.id).status for plan in (proposed, failed)] == ["completed"] * 2


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("path", "change", "is_a_break"),
    [
        ("methods", lambda methods: methods.pop(3), True),
        ("methods", lambda methods: methods.insert(0, {"name": "moon.get", "params": []}), False),
        ("methods/0", lambda method: method.update(summary="Other words."), False),
        ("methods/0", lambda method: method["x-scopes"].append("admin"), True),
        ("methods/0/params", lambda params: params.pop(), True),
        ("methods/0/params", lambda params: params.append({"name": "a", "required": False}), False),
        ("methods/0/params", lambda params: params.append({"name": "a", "required": True}), True),
        ("methods/0/params/0/schema", lambda schema: schema.update(maxLength=5), True),
        ("components/schemas/Run/properties", lambda fields: fields.pop("title"), True),
        ("components/schemas/Run/properties", lambda fields: fields.update(moon=TEXT), False),
        ("components/schemas/Run/properties", lambda fields: fields.update(turns=TEXT), True),
        ("components/schemas/Run/required", lambda names: names.append("moon"), False),
        ("components/schemas/StepInput/required", lambda names: names.append("moon"), True),
        ("components/schemas/RunStatus/enum", lambda values: values.append("asleep"), False),
        ("components/schemas/RunStatus/enum", lambda values: values.pop(), True),
        ("components/errors", lambda errors: errors["conflict"].update(code=1), True),
        ("x-notifications", lambda names: names.pop("event.closed"), True),
    ],
)
def test_an_addition_is_told_from_a_break(path, change, is_a_break):
    old = json.loads((RELEASES[0] / "openrpc.json").read_text())
    part = new = deepcopy(old)
    for key in path.split("/"):
        part = part[int(key) if key.isdigit() else key]
    change(part)
    assert bool(list(contract.breaks(old, new))) == is_a_break

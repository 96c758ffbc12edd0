"""Programs written against a release keep working, and what a release stored opens whole."""

import json
import os
import shutil
import subprocess
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from pilotd_protocol import __version__
from tests.releases import contract
from tests.releases.record import ARCHIVE, PLACE, script_in_place, start_in_place
from tests.support.projects import sh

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


def put_in_place(release, daemon):
    shutil.copytree(release / "stored", daemon.root, dirs_exist_ok=True)
    if (release / ARCHIVE).exists():
        subprocess.run(["tar", "-xf", release / ARCHIVE], cwd=daemon.root, check=True)


@each_release
def test_what_was_stored_opens_whole_and_can_go_on(release, idle_daemon):
    daemon, answers = idle_daemon, json.loads((release / "answers.json").read_text())
    put_in_place(release, daemon)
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
    # The first release did not note how long a run worked.
    assert ("seconds" in client.usage.summary().total.incomplete) == (release == RELEASES[0])
    restored = client.skill.restore(name="test-it", workspace=f"{PLACE}/workspace")
    assert restored.body == "Run make."
    (daemon.workspace / "mended").touch()
    proposed, failed, _ = client.plan.list(workspace=f"{PLACE}/workspace").items
    client.plan.approve(proposed.id, revision=1)
    client.plan.resolve(failed.id, action="retry")
    assert [client.plan.wait(plan.id).status for plan in (proposed, failed)] == ["completed"] * 2


# test_pending_copies.py has those of the first release.
@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)
def test_stored_copies_schedules_and_grants_still_work(release, idle_daemon):
    put_in_place(release, daemon := idle_daemon)
    client, project = start_in_place(daemon), daemon.root / "project"
    plans = {plan.title: plan.id for plan in client.plan.list().items}
    job = {"workspace": f"{PLACE}/project", "profile": "careful"}
    [chat] = [run for run in client.run.list().items if run.kind == "chat" and run.copy]
    client.run.apply(chat.id)
    client.plan.apply(plans["Pending"])
    (project / "needed").touch()
    client.plan.resolve(plans["Waiting"], action="retry", refresh=True)
    client.plan.apply(client.plan.wait(plans["Waiting"]).id)
    assert sh(daemon, "cat a c chat half", project) == "a\nunsaved\nb\nkey\nchat\nhalf\n"
    [nightly] = [one for one in client.schedule.list().items if one.title == "Nightly"]
    client.schedule.trigger(nightly.id)
    daemon.wait_for_log("plan.delivered")
    assert sh(daemon, "git show nightly:night", project) == "night\n"
    asks = script_in_place(daemon, "say(ask(command='cargo build --release'))")
    assert client.run.wait(client.run.start(prompt=asks, **job).id).output_text == "yes"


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

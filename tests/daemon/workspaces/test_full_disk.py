import os
import shutil

import pytest

from tests.support.projects import in_copy, with_mounts


@pytest.fixture
def small(idle_daemon):
    """Its state folder has 40 MiB."""
    idle_daemon.state.mkdir()
    with_mounts(idle_daemon, f"mount -t tmpfs -o size=40m small {idle_daemon.state}")
    idle_daemon.configure({"limits": {"min_free_bytes": 1 << 20}})
    return idle_daemon.start(seen_from_inside=True)


def free_mebibytes(daemon):
    return shutil.disk_usage(daemon.state).free >> 20


@pytest.mark.parametrize("files", [1, 4])
def test_a_checkpoint_without_room_fails_its_step_and_gives_the_room_back(small, files):
    before = free_mebibytes(small)
    write = f"for n in $(seq {files}); do head -c {20 // files}M /dev/urandom > $n; done"
    plan = in_copy(small, write, profile=None, on_failure="auto")
    assert (plan.status, plan.steps[0].error.kind) == ("waiting_user", "disk_full")
    assert before - 22 <= free_mebibytes(small) <= before - 20
    assert small.client.plan.cancel(plan.id).changes == "pending"
    small.client.plan.discard(plan.id)
    assert free_mebibytes(small) >= before - 2


def test_cancel_discard_and_prune_work_when_a_step_has_filled_the_disk(small):
    fill = "cat /dev/urandom > all; echo full; sleep 600"
    plan = small.approved({"id": "a", "command": fill}, isolation="copy")
    small.wait_for_log("store.write_failed")
    assert small.client.plan.cancel(plan.id).status == "cancelled"
    assert small.client.daemon.prune(days=0).plans == 0
    assert small.client.plan.discard(plan.id).changes == "discarded"
    assert small.client.daemon.prune(days=0).plans == 1
    assert os.listdir(small.state / "copies") == []
    assert in_copy(small, "touch f", profile=None).status == "completed"

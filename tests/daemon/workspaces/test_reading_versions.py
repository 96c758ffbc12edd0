"""A file as it is on either side of a plan's diff."""

from tests.support.projects import in_copy, repository
from tests.support.wire import refused


def test_both_sides_of_a_plan_and_of_a_step_are_read_also_after_an_apply(daemon):
    repository(daemon, "mkdir sub; echo old > 'sub/[a]'; echo other > sub/a")
    daemon.workspace /= "sub"
    plan = in_copy(
        daemon, "echo middle > '[a]'", "echo new > '[a]'; printf '\\377' > b", profile=None
    )

    def read(path="[a]", **more):
        return daemon.client.plan.read_file(plan.id, path=path, **more)

    assert [read(side=side, step_id="s1").content for side in ("before", "after")] == [
        "middle\n",
        "new\n",
    ]
    assert (read("b").encoding, read(step_id="s0", length=4).next_offset) == ("base64", 4)
    assert daemon.pilotctl("cat", plan.id, "[a]").stdout == "new\n"
    daemon.client.plan.apply(plan.id)
    assert [read(side=side).content for side in ("before", "after")] == ["old\n", "new\n"]


def test_only_the_workspaces_files_are_read(daemon):
    repository(daemon, "mkdir -p sub/folder; touch above sub/folder/a")
    daemon.workspace /= "sub"
    plan = in_copy(daemon, "touch made", profile=None)
    for path in ("made", "../above", "/etc/passwd", "", "folder", "a\0", ":(top)above"):
        with refused("not_found"):
            daemon.client.plan.read_file(plan.id, path=path, side="before")

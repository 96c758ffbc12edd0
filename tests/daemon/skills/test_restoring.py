"""`skill.restore` brings back all of a package."""

import shutil

import pytest

from tests.support.skills import write_skill
from tests.support.wire import refused


def version(parent, word):
    folder = write_skill(parent / word, "kit", body=word, execution_modes=["auto"])
    (folder / f"{word}.sh").write_text(word)
    (folder / f"{word}.sh").chmod(0o755)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {p.relative_to(folder): (p.read_bytes(), p.stat().st_mode & 0o100) for p in files}


@pytest.fixture
def first(start_daemon, tmp_path):
    start_daemon().client.skill.import_(path=(folder := version(tmp_path, "first")))
    return folder


def restored(daemon):
    daemon.client.skill.restore(name="kit")
    return contents(daemon.state / "skills/kit")


def test_after_a_deletion_and_a_restart(idle_daemon, first):
    idle_daemon.client.skill.delete(name="kit")
    idle_daemon.restart()
    page = idle_daemon.client.skill.list()
    assert (page.items, page.problems) == ([], [])
    assert restored(idle_daemon) == restored(idle_daemon) == contents(first)


def test_after_a_replacement_and_a_restart_and_back_again(idle_daemon, first, tmp_path):
    second = version(tmp_path, "second")
    idle_daemon.client.skill.import_(path=second, replace=True)
    idle_daemon.restart()
    for expected in (first, second, first):
        assert restored(idle_daemon) == contents(expected)


def test_only_the_last_change_is_undone(idle_daemon, first, tmp_path):
    skills = idle_daemon.client.skill
    second, third = version(tmp_path, "second"), version(tmp_path, "third")
    for folder in (second, third):
        [skill] = skills.import_(path=folder, replace=True).items
    assert not list(idle_daemon.state.rglob("first.sh"))
    skills.save(name="kit", version=skill.version, body="Edited.")
    assert restored(idle_daemon) == contents(third)


def test_a_new_skill_of_the_same_name_does_not_push_out_a_deleted_one(idle_daemon, first):
    skills = idle_daemon.client.skill
    skills.delete(name="kit")
    skills.save(name="kit", description="New", body="New.")
    assert restored(idle_daemon) == contents(first)
    assert skills.restore(name="kit").body == "New."


def test_from_a_backup(idle_daemon, first, tmp_path):
    idle_daemon.client.skill.delete(name="kit")
    idle_daemon.client.daemon.backup(path=tmp_path / "backup")
    idle_daemon.stop()
    shutil.rmtree(idle_daemon.state)
    (tmp_path / "backup").rename(idle_daemon.state)
    assert restored(idle_daemon.start()) == contents(first)


def test_a_learned_package(daemon):
    folder = write_skill(daemon.workspace / "Pilot/Skills", "kit", execution_modes=["auto"])
    before, ref = contents(folder), {"name": "kit", "workspace": daemon.workspace}
    daemon.client.skill.delete(**ref)
    daemon.client.skill.restore(**ref)
    assert contents(folder) == before


def test_a_name_cannot_lead_to_another_folder(idle_daemon, first):
    idle_daemon.client.skill.delete(name="kit")
    for name in ("../.earlier/kit", "kit/", "x" * 500, "\0"):
        with refused("not_found"):
            idle_daemon.client.skill.restore(name=name)

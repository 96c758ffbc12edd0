"""Importing the top of a repository, as a folder or as a zip."""

import json
import os
import shutil
import zipfile

import pytest

from tests.support.skills import write_skill
from tests.support.wire import refused

PLACES = {
    "tidy": "plugins/kit/skills",
    "deep": "a/b/c/d/e/f/g",
    "hidden": ".claude/skills",
    "curated": "skills/.curated",
    "last": "many/zzz",
    "outer": "skills",
    "inner": "skills/outer/parts",
}


@pytest.fixture
def repository(tmp_path):
    top = tmp_path / "repo"
    for name, place in PLACES.items():
        write_skill(top / place, name)
    for unrelated in ("spec", "docs", *(f"many/{number}" for number in range(60))):
        (top / unrelated).mkdir(parents=True)
        (top / unrelated / "README.md").touch()
    (top / "spec/skill.md").write_text("# The format")
    (top / "docs/skill.md").write_text("---\ntitle: Skills\ndescription: A page\n---\n")
    write_skill(top / "node_modules/x", "installed")
    write_skill(top / "skills/outer/assets", "sample")
    shutil.copytree(top / "skills/.curated/curated", top / ".agents/skills/curated")
    return top


@pytest.mark.parametrize("zipped", [False, True])
def test_skills_are_found_wherever_they_lie_and_nothing_else_is_a_problem(
    start_daemon, repository, zipped
):
    source = repository
    if zipped:
        source = shutil.make_archive(repository, "zip", repository.parent, "repo")
        link = zipfile.ZipInfo("repo/CLAUDE.md")
        link.external_attr = 0o120777 << 16
        with zipfile.ZipFile(source, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(link, "AGENTS.md")
            archive.writestr("repo/demo.mp4", bytes(65 << 20))
    else:
        (repository / "again").symlink_to("plugins/kit/skills")
        (repository / "spec/loop").symlink_to(repository)
    done = start_daemon().pilotctl("skill", "import", source, "--json")
    page = json.loads(done.stdout)
    assert ([skill["name"] for skill in page["items"]], page["problems"]) == (sorted(PLACES), [])
    assert done.returncode == 0


def test_a_skill_that_is_not_imported_is_reported(start_daemon, tmp_path):
    top = tmp_path / "repo"
    write_skill(top / "skills", "twice", body="The original.")
    write_skill(top / ".old", "twice", body="Another.")
    (write_skill(top / "x/y/z", "broken") / "SKILL.md").write_text("No front matter.")
    saved = write_skill(top, "from-notepad")
    (saved / "SKILL.md").rename(saved / "SKILL.md.txt")
    daemon = start_daemon()
    done = daemon.pilotctl("skill", "import", top)
    assert (done.returncode, done.stdout.count("problem: ")) == (1, 3)
    assert f"was imported: {top}/skills/twice" in done.stdout
    assert daemon.client.skill.get(name="twice").body == "The original."


def test_a_linked_skill_is_imported_and_the_daemons_own_copies_are_not(start_daemon, tmp_path):
    daemon = start_daemon()
    daemon.client.skill.import_(path=write_skill(tmp_path / "gone", "deleted"))
    daemon.client.skill.delete(name="deleted")
    shutil.rmtree(tmp_path / "gone")
    with refused("invalid_params", "no SKILL.md"):
        daemon.client.skill.import_(path=daemon.root)
    os.symlink(write_skill(tmp_path / "elsewhere", "linked"), daemon.workspace / "linked")
    assert [s.name for s in daemon.client.skill.import_(path=daemon.workspace).items] == ["linked"]

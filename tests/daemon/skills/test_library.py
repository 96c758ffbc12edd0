import os
import zipfile

import pytest

from tests.support.skills import write_skill
from tests.support.wire import refused

CLEAN = "---\nname: tidy\ndescription: Caf\u00e9 rules\n---\nThe body.\n"


def described(text):
    return CLEAN.replace("description: Caf\u00e9 rules", text)


READABLE = {
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "loose fences": ("\n" + CLEAN.replace("---\n", "--- \n").rstrip()).encode(),
    "dots": CLEAN.replace("---\nThe", "...\nThe").encode(),
    "folded": described("description: >\n  Caf\u00e9\n  rules").encode(),
    "quoted": described('"description": "Caf\\xe9 rules"  # why').encode(),
    "capital": described("Description:\tCaf\u00e9 rules").encode(),
    "anchor": described("x: &a Caf\u00e9 rules\ndescription: *a").encode(),
    "no name": CLEAN.replace("name: tidy\n", "").encode(),
}
UNREADABLE = {
    "not UTF-8": CLEAN.encode("cp1252"),
    "NUL": CLEAN.replace("\u00e9", "e").encode("utf-16-le"),
    "does not start": b"# Only a body",
    "not closed": b"---\nname: tidy\n",
    "no description": described("description:").encode(),
}


def listed(daemon, content):
    shelf = daemon.workspace / "Pilot/Skills"
    write_skill(shelf, "other")
    (write_skill(shelf, "tidy") / "SKILL.md").write_bytes(content)
    return daemon.client.skill.list(workspace=daemon.workspace, scope="learned")


@pytest.mark.parametrize("how", READABLE)
def test_a_skill_as_people_save_it_reads_like_a_clean_one(daemon, how):
    assert not listed(daemon, READABLE[how]).problems
    skill = daemon.client.skill.get(name="tidy", workspace=daemon.workspace)
    assert (skill.name, skill.description, skill.body) == ("tidy", "Caf\u00e9 rules", "The body.")


@pytest.mark.parametrize(
    "description",
    ["Use when: tests fail", "Fix bug #12 first", "[Draft] x", "[a, b]", "!Important now"],
)
def test_prose_that_yaml_would_misread_loads_whole_with_a_warning(daemon, description):
    skill = listed(daemon, described(f"description: {description}").encode()).items[1]
    assert (skill.description, len(skill.warnings)) == (description, 1)


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_skill_that_cannot_be_read_is_a_problem_and_hides_no_other(daemon, cause):
    page = listed(daemon, UNREADABLE[cause])
    assert [skill.name for skill in page.items] == ["other"]
    assert cause in page.problems[0].reason and page.problems[0].path.endswith("tidy/SKILL.md")


def test_an_import_is_a_whole_copy_that_profiles_tick(start_daemon, tmp_path):
    daemon, source = start_daemon(), tmp_path / "source"
    script = write_skill(source, "big", body="word " * 20_000) / "scripts/run.sh"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\necho ran")
    script.chmod(0o755)
    write_skill(source, "unticked")
    (write_skill(source, "broken", execution_modes=["auto"]) / "assets/runner.json").write_text("{")
    page = daemon.client.skill.import_(path=source)
    assert [skill.name for skill in page.items] == ["big", "unticked"]
    assert "runner.json" in page.problems[0].reason
    (source / "big/SKILL.md").write_text(CLEAN.replace("tidy", "big"))
    with refused("invalid_params", "replace"):
        daemon.client.skill.import_(path=source / "big")

    daemon.client.profile.save(name="reader", backend="scripted", skills=["big"], sandbox="on")
    daemon.restart()
    source_code = """
        text = tool("load_skill", name="big")
        ran = os.popen(re.search(r"are in (.+)\\.\\)", text)[1] + "/scripts/run.sh").read()
        say([text.count("word"), ran, tool("load_skill", name="unticked")[:7]])
    """
    run = daemon.finished_chat(source_code, "reader")
    assert (run.skills_offered, run.output_text) == (["big"], '[20000, "ran\\n", "refused"]')
    assert (
        daemon.client.skill.import_(path=source / "big", replace=True).items[0].description[:3]
        == "Caf"
    )


def test_profiles_from_the_config_are_read_only_and_saved_ones_are_checked(daemon):
    with refused("forbidden", "config"):
        daemon.client.profile.save(name="ask", autonomy="auto")
    with refused("not_found", "skill"):
        daemon.client.profile.save(name="mine", backend="scripted", skills=["nothing"])
    with refused("invalid_params", "backend"):
        daemon.client.profile.save(name="mine", backend="nothing")
    daemon.client.profile.save(name="mine", backend="scripted", autonomy="edit")
    assert daemon.client.profile.save(name="mine", load_skills=False).autonomy == "edit"
    daemon.client.profile.delete(name="mine")
    with refused("not_found"):
        daemon.client.profile.get(name="mine")


def archive(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "skills.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return tmp_path / "skills.zip"


@pytest.mark.parametrize(
    "path", ["SKILL.md", "tidy/SKILL.md", "repo-main/skills/tidy/SKILL.md", "tidy\\SKILL.md"]
)
def test_a_zip_is_imported_however_it_is_wrapped(daemon, tmp_path, path):
    page = daemon.client.skill.import_(path=archive(tmp_path, {path: CLEAN, "__MACOSX/x": ""}))
    assert ([skill.name for skill in page.items], page.problems) == (["tidy"], [])
    daemon.client.skill.delete(name="tidy")


def test_what_escapes_its_folder_or_is_too_large_is_refused(start_daemon, tmp_path):
    daemon, link = start_daemon(), zipfile.ZipInfo("tidy/link")
    link.external_attr = 0o120777 << 16
    for name, content, words in [
        ("../../../escaped", "x", "leaves the archive"),
        (str(tmp_path / "escaped"), "x", "leaves the archive"),
        (link, "/etc/hosts", "link"),
        ("tidy/huge", bytes(65 << 20), "more than"),
    ]:
        with refused("invalid_params", words):
            daemon.client.skill.import_(
                path=archive(tmp_path, {"tidy/SKILL.md": CLEAN, name: content})
            )
    (write_skill(tmp_path, "linked") / "stolen").symlink_to(daemon.state / "token")
    with refused("invalid_params", "stolen"):
        daemon.client.skill.import_(path=tmp_path / "linked")
    with refused("invalid_params", "not a zip"):
        daemon.client.skill.import_(path=tmp_path / "home/received.jsonl")
    assert os.listdir(daemon.state / "skills") == [] and not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("\n  Fix bug #12 first", "Fix bug #12 first"),
        ("Fix\n  bug #12 first", "Fix bug #12 first"),
        (r'"Hi \ud83d\ude00"', "Hi \U0001f600"),
        (r'"Match \UFFFFFFFF"', r"Match \UFFFFFFFF"),
    ],
)
def test_wrapped_and_escaped_descriptions_load_whole(daemon, written, read):
    page = listed(daemon, described(f"description: {written}").encode())
    assert page.items[1].description == read


def test_the_mark_is_seen_in_front_matter_that_is_not_yaml(daemon):
    text = described("description: Use when: x\nmetadata: {pilotd-status: unverified}")
    assert not listed(daemon, text.encode()).items[1].verified


def test_confirming_removes_only_the_mark(daemon):
    text = described("description: x  # why\nhooks: {a: [b]}\nmetadata:\n  deep: {c: [d]}\nMARK")
    skill = listed(daemon, text.replace("MARK", "  pilotd-status: unverified").encode()).items[1]
    ref = {"name": "tidy", "workspace": daemon.workspace}
    daemon.client.skill.save(**ref, version=skill.version, verified=True)
    assert daemon.client.skill.get(**ref).text == text.replace("MARK\n", "")


def test_an_import_finds_nested_skills_and_what_it_replaced_can_be_restored(daemon, tmp_path):
    write_skill(tmp_path / "repo", "template-one")
    write_skill(tmp_path / "repo/skills", "nested-one")
    skills = daemon.client.skill
    nested, template = skills.import_(path=tmp_path / "repo").items
    assert (nested.name, template.name) == ("nested-one", "template-one")
    skills.save(name="nested-one", version=nested.version, body="Edited.")
    skills.import_(path=tmp_path / "repo", replace=True)
    skills.restore(name="nested-one")
    assert skills.get(name="nested-one").body == "Edited."

import json

from tests.client.cli.test_in_a_terminal import exit_code
from tests.support.skills import install, write_skill

SUMMARIZE = """
    text = open(re.search(r"- source: (.+)", prompt)[1]).read()
    assert text != "bad" and "- words: 3" in prompt
    open("r.md", "w").write(text.upper())
    say(dict(__SKILL_DONE__=True, summary=text, report="r.md"))
"""


def test_a_batch_fails_one_file_alone_and_repeats_only_what_is_left(daemon, terminal):
    papers, out = daemon.workspace / "papers", daemon.workspace / "out"
    (papers / "sub").mkdir(parents=True)
    for name, text in (("a.txt", "one"), ("sub/a.txt", "two"), ("c.txt", "bad"), ("d.pdf", "")):
        (papers / name).write_text(text)
    name = install(daemon, SUMMARIZE)
    words = ["skill", "run", name, "--each", "papers/**/*.*", "--out", "out", "--param", "words=3"]

    def outcomes():
        done = daemon.pilotctl(*words, "--json")
        return done.returncode, {name: o["status"] for name, o in json.loads(done.stdout).items()}

    first = {"a.txt": "completed", "sub/a.txt": "completed", "c.txt": "failed", "d.pdf": "failed"}
    assert outcomes() == (1, first)
    assert json.loads((out / "sub/a.txt.json").read_text())["summary"] == "two"
    assert (out / "a.txt.files/r.md").read_text() == "ONE"
    assert "must end in .txt" in (out / "d.pdf.error.txt").read_text()

    (papers / "d.pdf").unlink()
    (papers / "c.txt").write_text("mended")
    (papers / "a.txt").write_text("changed")
    assert outcomes() == (0, {"a.txt": "completed", "c.txt": "completed", "sub/a.txt": "unchanged"})
    assert not (out / "c.txt.error.txt").exists()
    screen = terminal(*words)
    screen.expect_exact("0/3")
    screen.expect_exact("3 unchanged")
    assert exit_code(screen) == 0


def test_a_batch_that_waited_for_a_person_takes_up_the_same_run(daemon):
    (daemon.workspace / "a.txt").touch()
    name = install(daemon, "write('f'); say('Done.')", None)
    words = ["skill", "run", name, "--each", "a.txt", "--out", "out", "--profile", "ask"]
    assert daemon.pilotctl(*words).returncode == 3
    [run] = daemon.client.run.list(limit=1).items
    daemon.client.permission.decide(run.pending[0].id, decision="allow")
    assert daemon.pilotctl(*words).returncode == 0
    assert daemon.client.run.list(limit=1).items[0].id == run.id


def test_a_skill_is_imported_listed_edited_shown_run_and_deleted(daemon, terminal):
    write_skill(daemon.workspace, "hand-made", body="old " + daemon.script("say('It ran.')"))
    assert "hand-made" in daemon.pilotctl("skill", "import", "hand-made").stdout
    assert "library  What it is for" in daemon.pilotctl("skill", "list").stdout
    assert exit_code(terminal("skill", "edit", "hand-made", EDITOR="sed -i s/^old/new/")) == 0
    assert "\nnew @script" in daemon.pilotctl("skill", "show", "hand-made").stdout
    assert "It ran." in daemon.pilotctl("skill", "run", "hand-made").stdout
    assert daemon.pilotctl("skill", "delete", "hand-made").returncode == 0
    assert daemon.pilotctl("skill", "show", "hand-made").returncode == 2


def test_a_batch_in_one_workspace_keeps_each_files_results_apart(daemon):
    for letter in "abc":
        (daemon.workspace / f"{letter}.txt").write_text(letter)
    words = ["skill", "run", install(daemon, SUMMARIZE), "-C", ".", "--param", "words=3"]
    words += ["--each", "*.txt", "--out", "out"]

    def reports():
        assert daemon.pilotctl(*words).returncode == 0
        return [(daemon.workspace / f"out/{n}.txt.files/r.md").read_text() for n in "abc"]

    assert reports() == ["A", "B", "C"]
    (daemon.workspace / "r.md").unlink()
    (daemon.workspace / "out/a.txt.json").unlink()
    (daemon.workspace / "out/b.txt.files/r.md").unlink()
    assert reports() == ["A", "B", "C"]


def test_a_batch_delivers_a_plain_skills_files_and_passes_over_its_own_output(daemon):
    (daemon.workspace / "a.json").write_text("{}")
    name = install(daemon, "open('notes.json', 'w').write('N'); say('Done.')", None)
    for status in ("completed", "unchanged"):
        done = daemon.pilotctl("skill", "run", name, "--each", "**/*.json", "--out", ".", "--json")
        assert json.loads(done.stdout) == {"a.json": {"status": status, "reason": None}}
    assert [path.read_text() for path in (daemon.workspace / "a.json.files").iterdir()] == ["N"]


def test_a_parameter_gets_the_type_that_its_schema_allows(daemon):
    script = daemon.script("say(dict(__SKILL_DONE__=True, summary=''))")
    folder = write_skill(daemon.workspace, "typed", script, execution_modes=["auto"])
    specs = {"a": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "b": {"enum": [1, 2]}}
    schema = {"type": "object", "properties": specs | {"c": {"enum": ["1"]}}}
    (folder / "assets/parameter.schema.json").write_text(json.dumps(schema))
    daemon.client.skill.import_(path=folder)
    done = daemon.pilotctl("skill", "run", "typed", *(f"--param={key}=1" for key in "abc"))
    assert done.returncode == 0, done.stderr

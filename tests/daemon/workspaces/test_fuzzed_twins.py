"""Random work, done once in a plan that is then applied, and once directly in a twin folder."""

import random
import re
import stat

from tests.support.projects import INIT, SAVE, changed_files, in_copy, sh

# Whether git rereads a file through its filters must not depend on the clock. So the files are
# old, and their ctime does not count.
PROJECT = f"""{INIT}; git lfs install --local >/dev/null; git config core.trustctime false
    git config filter.x.clean base64; git config filter.x.smudge 'base64 -d'
    printf '*.bin filter=lfs -text\\n*.sec filter=x\\n*.crlf text eol=crlf\\n' > .gitattributes
    printf '*.log\\nbuild/\\n.env\\n*.min.js\\n' > .gitignore; mkdir -p lib/deep docs build
    for name in a.txt lib/b.txt lib/deep/c.sec docs/d.bin lib/x.min.js build/out .env docs/e.log
    do echo "$name" > $name; done
    printf 'one\\r\\n' > f.crlf; ln -s a.txt link; chmod 600 lib/b.txt
    find . -name .git -prune -o -exec touch -h -d 2020-01-01 {{}} +; git add -f lib/x.min.js
    {SAVE}; git branch other; echo mine >> a.txt; echo mine > untracked"""
FILES = (
    *("a.txt", "lib/b.txt", "lib/deep/c.sec", "docs/d.bin", "lib/x.min.js", "build/out", ".env"),
    *(
        "docs/e.log",
        "f.crlf",
        "link",
        "untracked",
        "new.txt",
        "new.bin",
        "vendor/y.min.js",
        "s p.sec",
    ),
)
FOLDERS = ("lib", "lib/deep", "docs", "build", "vendor", "new.txt")
OPERATIONS = (
    *("echo {n} >> {file}", "echo {n} > {file}", "rm -f {file}", "mv -T {file} {other}") * 2,
    *("cp -p {file} {other}", "ln -sfT {name} {other}", "chmod {mode} {file}", "chmod +x {file}"),
    *("mkdir -p {folder}", "rm -rf {folder}", "mv -T {folder} {place}", "mv -T {file} {place}"),
    *("git mv -k {folder} {place}", "git mv -f {file} {other}", "git rm -rf --cached {file}"),
    *("git add -A", "git add -f {file}", "git commit -m {n}", "git stash", "git stash -u"),
    *("git stash pop", "git checkout .", "git reset --hard", "git clean -fd", "git checkout other"),
    *("echo {name} >> .gitignore", "sed -i {line}d .gitignore", "sed -i {line}d .gitattributes"),
)


def operation(chance):
    file, other, name = (repr(chance.choice(FILES)) for _ in range(3))
    folder, place = chance.sample(FOLDERS, 2)
    numbers = {"n": chance.randrange(10), "line": chance.randint(1, 4)}
    mode = chance.choice(["600", "644", "700", "755"])
    return chance.choice(OPERATIONS).format(
        file=file, other=other, name=name, folder=folder, place=place, mode=mode, **numbers
    )


def state(folder):
    """Each file's content or target, and its mode."""
    return {
        str(path.relative_to(folder)): (
            str(path.readlink()) if path.is_symlink() else path.read_bytes(),
            stat.S_IMODE(path.lstat().st_mode),
        )
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file()) and ".git" not in path.parts
    }


def named_as(kind, warnings, name):
    lists = re.findall(rf"Steps (?:{kind})[^:]*: (.*?)\.(?: |$)", " ".join(warnings))
    entries = [re.sub(r" \(\d+\)$", "", entry) for found in lists for entry in found.split(", ")]
    return any(name == entry or (entry[-1] == "/" and name.startswith(entry)) for entry in entries)


def pytest_generate_tests(metafunc):
    count = 400 if metafunc.config.getoption("--long") else 12
    metafunc.parametrize("case", range(count))


def test_a_plan_and_its_twin_end_alike_or_the_difference_is_named(daemon, request, case):
    chance = random.Random(f"{request.config.getoption('--seed')} {case}")
    steps = [
        "; ".join(operation(chance) for _ in range(chance.randint(3, 10))) + "; true"
        for _ in range(chance.randint(1, 3))
    ]
    folder, twin = daemon.workspace, daemon.workspace.with_name("twin")
    twin.mkdir()
    for place in (folder, twin):
        sh(daemon, PROJECT, place)
    before = state(folder)
    for step in steps:
        sh(daemon, f"set +e; {{ {step}; }} >/dev/null 2>&1", twin)

    plan = in_copy(daemon, *steps, profile=chance.choice(["boxed", "auto"]))
    assert plan.status == "completed", plan.steps
    assert state(folder) == before
    shown = changed_files(daemon, plan)
    if shown:
        plan = daemon.client.plan.apply(plan.id)
    ours, theirs = state(folder), state(twin)

    assert sorted(n for n in ours.keys() | before if ours.get(n) != before.get(n)) == sorted(shown)
    ignored = sh(daemon, "git ls-files -z --others --ignored --exclude-standard", twin).split("\0")
    for name in (name for name in ours.keys() | theirs if ours.get(name) != theirs.get(name)):
        if name in ours and name in theirs and ours[name][0] == theirs[name][0]:
            assert named_as("changed modes|wrote", plan.warnings, name), (name, steps)
        else:
            # Only a file that is ignored, or was, may differ in more than its mode.
            was_ignored = f"{name}/".startswith(("build/", ".env/", "docs/e.log/"))
            assert was_ignored or name in ignored, (name, steps)
            assert named_as("wrote|deleted", plan.warnings, name), (name, steps, plan.warnings)

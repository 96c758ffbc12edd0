"""Projects on disk, and plans that work in a copy of them."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

LINES = "".join(f"line {n}\n" for n in range(20))
FILES = f"""
    printf '{LINES}' > text; printf 'a\\r\\nb\\r\\n' > crlf; printf '\\0\\1' > binary
    echo '* text=auto eol=lf' > .gitattributes; echo gone > gone; echo x > script
    mkdir -p dir empty/too
    echo x > dir/inner; echo x > becomes-folder; ln -s text link; echo x > 'odd *name\u00e9'
"""
COMMIT = "commit() { git add $1; git commit -qm one; }; commit"
FOLDERS = {
    "outside git": FILES,
    "no commit": f"git init -q; {FILES} git add text",
    "dirty": f"""git init -q; {FILES} git add .; git commit -qm one; git branch other
        echo stashed >> text; git stash -q; echo staged >> text; git add text; echo unstaged >> text
        echo new > untracked; rm .gitattributes""",
    "subfolder": f"git init -q; echo up > above; mkdir sub; cd sub; {FILES} {COMMIT} ..",
    "ignored subfolder": f"git init -q; echo sub > .gitignore; mkdir sub; cd sub; {FILES}",
    "nested repository": f"git init -q; {FILES} cd dir; git init -q; {COMMIT} .",
}
INIT = "git init -q -b main; git config user.name Me; git config user.email me@example.com"
SAVE = "git add -A; git commit -qm saved"


def sh(daemon, command, folder=None):
    identity = {
        f"GIT_{who}_{what}": "a@b" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    env = daemon.env | identity | {"GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.check_output(
        ["bash", "-ec", command], cwd=folder or daemon.workspace, env=env, text=True
    )


def repository(daemon, files="echo a > a.txt", ignored=""):
    """With one commit. `ignored` is the text of its .gitignore."""
    sh(daemon, f"{INIT}; printf '{ignored}' > .gitignore; {files}\n{SAVE}")


def contents(folder, *, with_git=False):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in Path(folder).rglob("*")
        if (path.is_symlink() or path.is_file()) and (with_git or ".git" not in path.parts)
    }


def in_copy(daemon, *commands, **params):
    steps = [{"id": f"s{n}", "command": command} for n, command in enumerate(commands)]
    params = {"isolation": "copy", "profile": "boxed", "on_failure": "fail", **params}
    return daemon.run_plan(*steps, **params)


def printed(daemon, command, **params):
    """What a command prints in a copy. It must succeed."""
    [step] = in_copy(daemon, f"set -e; {command}", **params).steps
    assert step.status == "completed", step.error
    return step.summary or ""


def changed_files(daemon, plan):
    return [file.path for file in daemon.client.plan.diff(plan.id).files]


def warning(plan, beginning):
    [text] = [text for text in plan.warnings if text.startswith(beginning)]
    return text


def tidied(daemon, plan):
    """Wait until the daemon has removed what it no longer needs of an ended plan's copy."""
    daemon.wait_for_log("plan.tidied", plan_id=plan.id)
    return daemon.client.plan.get(plan.id)


def with_mounts(daemon, script):
    """The daemon gets a mount namespace of its own, in which `script` has run."""
    mount = f'mount() {{ {shutil.which("mount")} "$@"; }}'
    whole = f'set -e; {mount}; {script}; exec "$@"'
    daemon.program = [shutil.which("unshare"), "-rm", "sh", "-c", whole, "sh", *daemon.program]


def per_step(daemon, *steps, **params):
    """Run steps that each get a copy, until the plan ends or needs a person."""
    return daemon.run_plan(*steps, **{"isolation": "per_step", "max_parallel": 4, **params})


def read(plan, name):
    """A file of a plan's or a chat's copy."""
    return Path(plan.copy.folder, name).read_text()


def meeting(daemon, count):
    """A command that ends once `count` of them have begun."""
    folder = Path(tempfile.mkdtemp(dir=daemon.root))
    # In a pod, another user writes there.
    folder.chmod(0o755)
    (arrivals := folder / "arrivals").touch()
    arrivals.chmod(0o666)
    return f"echo >> {arrivals}; until [ $(wc -l < {arrivals}) -ge {count} ]; do sleep 0.01; done"

"""Which commands count as reading, and so pass without a person."""

import subprocess
from pathlib import PurePath

import pytest

from pilotd.config import ProfileConfig
from pilotd.permissions import shell
from pilotd.permissions.policy import Scope, judge
from pilotd.permissions.resolving import action_of
from pilotd.processes.paths import AS_ON_DISK
from pilotd_protocol import PermissionDetail, ToolKind

READING = r"""
sed -n '1,40p' f
sed -n -e 10,20p -e '$p' src/*.py
sed -n '/^def a/,/^def b/p;5q' f
sed -nE '/a[0-9]+/{s/a/b/g;p}' f
sed 's/a/b/' f
nl -ba f | sed -n 3,9p
which pytest
command -v node || true
jq . f
jq -r '.scripts | keys[], .env' f
ls | sort
cut -d / -f1 f | sort -rn -k2 -t: | uniq -c | head -n 5
awk 'NR>=10 && NR<=20' f
awk -F: '{print $1, $NF}' f
git grep x
git grep -n -e /api/ -- '*.py'
git blame -L 1,5 f
git rev-parse HEAD
git rev-parse --show-toplevel
git diff --check
git --no-pager diff -U0 --stat HEAD~1
git -C src log --format='%h %s' -n 3
git branch --show-current
git branch -a
git branch --contains HEAD
git tag -l
git reflog -5
git remote get-url origin
git -C . --no-pager log -L1,5:f
sed -n 's|a/b|c|p' f
printf '%s\n' ---
egrep -n x f
ls -la .github/*
git tag --list 'v*'
git remote -v
git stash list
rg -g'*.rs' x
rg -n --glob '!dist' -A 3 /api/ src
grep -n "say \"hi\"" f
grep -E "^a$|b\$" f
grep -r --include=*.py x .
tree -L 2 -I node_modules
find . -name '*.py' -size +10k -mtime -2
diff -u f src/a.py
test -f f && wc -l f
"""
NOT_ONLY_READING = r"""
sed -n 'w x' f
sed -n '1,4w x' f
sed -n '1p;w x' f
sed -n -e 1p -e 'w x' f
sed -n '1{p;w x}' f
sed 's/a/b/w x' f
sed 's/a/b/e' f
sed 's/[/]/p/w x' f
sed '1e touch x' f
sed -n '1r /etc/hosts' f
sed -i 1d f
sed -ni 1p f
sed --in-place 1d f
sed -f script f
sed -n 1p *
sort -o x f
sort -uo x f
sort --output=x f
sort --out x f
sort --compress-program=x f
uniq f x
uniq src/*
xxd f x
tree -o x
tree -Lo 1 x
awk '{print > "x"}' f
awk 'BEGIN {system("touch x")}'
awk '{print $1 | "sh"}' f
jq -n env
jq -n '$ENV.KEY'
jq -f filter f
jq --rawfile a /etc/hosts . f
git grep -O x
git grep -Ovim x
git grep --open-files-in-pager x
git blame --contents /etc/hosts f
git diff -n --output=x
git log --ext-diff
git branch x
git reflog expire
sed 's|a|b|w x' f
printf -v PATH x
printf %n PATH
git branch -D x
git tag v1
git remote add a b
git stash
git -C src commit
rg --pre=x y
rg -z x
test -- -o -v 'a[$(touch x)]'
grep "$(touch x)" f
cd -- src
"""
READING_ELSEWHERE = r"""
sed -n 1p /etc/hosts
sed -n -e 1p /etc/hosts
grep -e x /etc/hosts
jq . ../f
git -C .. log
git -C src diff ../../a f
git grep --untracked x -- ../
"""


def verdict(line, folder):
    scope = Scope(ProfileConfig(), "read_only", PurePath(folder), PurePath(folder))
    detail = PermissionDetail(tool="sh", command=line)
    return judge(action_of(ToolKind.EXECUTE, detail, str(folder), AS_ON_DISK), scope).outcome


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [(READING, "allow"), (NOT_ONLY_READING, "deny"), (READING_ELSEWHERE, "ask")],
    ids=["reading", "more", "elsewhere"],
)
def test_what_a_planner_may_run(tmp_path, lines, outcome):
    assert [line for line in lines.strip().splitlines() if verdict(line, tmp_path) != outcome] == []


@pytest.mark.parametrize(
    "word", [r'"a \"b\" c"', r'"\$a\\"', r'"a$|b$"', r'"\`\n"', r"""a\ 'b\'"c" """]
)
def test_a_word_is_unquoted_as_bash_does_it(word):
    [(_, parsed)] = shell.parse(f"echo {word}").commands
    assert parsed.known
    assert parsed.text == subprocess.check_output(["bash", "-c", f"printf %s {word}"], text=True)

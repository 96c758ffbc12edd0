"""The daemon writes what a node sends, and a node may send anything."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from pilotd.worker.mirror import Mirror
from pilotd.worker.repository import Repository
from pilotd.worker.selection import Rules, Selection


@pytest.fixture
def mirror(tmp_path):
    for name in ("tree", "outside"):
        (tmp_path / name).mkdir()
    store = Repository(tmp_path / "store").create()
    return Mirror(store, Selection(store, tmp_path / "tree", Rules()), tmp_path)


def commit(mirror, *files):
    """Each file is a mode, a name as it stands in the tree, and the content."""
    lines = "".join(f"M {m} inline {name}\ndata {len(text)}\n{text}\n" for m, name, text in files)
    stream = f"commit refs/x\nmark :1\ncommitter a <> 0 +0000\ndata 0\n{lines}\nget-mark :1\n"
    return mirror.store.run("fast-import", "--force", stdin=stream.encode()).decode().strip()


@pytest.mark.parametrize(
    "name", ["_../_outside/_x", "_/_x", "_./_x", "_.git/_objects/_info/_alternates"]
)
def test_a_name_that_leads_elsewhere_is_refused(mirror, tmp_path, name):
    with pytest.raises(OSError, match="a commit holds the name"):
        mirror.check_out(commit(mirror, (644, "_fine", "x"), (644, name, "")))
    assert not [*tmp_path.glob("outside/*"), *tmp_path.glob("tree/*")]


def test_nothing_is_written_through_a_link(mirror, tmp_path):
    # Both stand for the name `a`.
    files = (120000, "_a", str(tmp_path / "outside")), (644, "-a/_x", "x")
    with pytest.raises(OSError):
        mirror.check_out(commit(mirror, *files))
    assert (tmp_path / "tree/a").is_symlink() and not [*tmp_path.glob("outside/*")]


def test_mirrors_that_share_a_store_can_take_the_same_files_at_once(mirror, tmp_path):
    for _ in range(5):
        for n in range(200):
            (tmp_path / f"tree/{n}").write_bytes(os.urandom(2000))
        twins = [Mirror(mirror.store, mirror.selection, tmp_path) for _ in range(4)]
        with ThreadPoolExecutor(4) as threads:
            assert len({*threads.map(Mirror.take, twins)}) == 1

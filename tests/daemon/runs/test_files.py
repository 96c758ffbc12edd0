import base64
import os

import pytest

from tests.support.daemon import every
from tests.support.wire import refused


@pytest.fixture
def run(daemon):
    return daemon.finished_chat("os.write(2, b'to the log')")


def test_a_folder_is_listed_in_pages(daemon, run):
    (daemon.workspace / "d").mkdir()
    (daemon.workspace / "f").write_text("12")
    (daemon.workspace / "l").symlink_to("/")
    (daemon.workspace / os.fsdecode(b"z\xff")).touch()
    first = daemon.client.run.files(run.id, limit=1)
    rest = daemon.client.run.files(run.id, cursor=first.next_cursor)
    kinds = [(entry.name, entry.kind) for entry in first.items + rest.items]
    assert kinds == [("d", "folder"), ("f", "file"), ("l", "link"), ("z?", "file")]
    assert every(daemon.client.run.files, run_id=run.id, path="d") == []


@pytest.mark.parametrize("content", ["a\u00e9\U0001f600".encode() * 5, bytes(range(256)), b""])
def test_a_file_is_read_in_pieces(daemon, run, content):
    (daemon.workspace / "f").write_bytes(content)
    offset, whole = 0, b""
    while offset is not None:
        piece = daemon.client.run.read_file(run.id, path="f", offset=offset, length=5)
        text = piece.encoding == "utf-8"
        assert text or content == bytes(range(256))
        whole += piece.content.encode() if text else base64.b64decode(piece.content)
        offset = piece.next_offset
    assert whole == content


def test_nothing_outside_the_workspace_can_be_read(daemon, run):
    outside = daemon.workspace.parent / "secret"
    outside.touch()
    (daemon.workspace / "link").symlink_to(outside)
    os.mkfifo(daemon.workspace / "pipe")
    cases = {"../secret": "forbidden", str(outside): "forbidden", "link": "forbidden"}
    cases |= {
        "none": "not_found",
        "pipe": "invalid_params",
        ".": "invalid_params",
        "\0": "invalid_params",
    }
    for path, kind in cases.items():
        with refused(kind):
            daemon.client.run.read_file(run.id, path=path)


def test_the_daemons_own_files_cannot_be_read(daemon):
    run = daemon.client.run.start(prompt="hi", profile="ask", workspace=daemon.root)
    with refused("forbidden"):
        daemon.client.run.read_file(run.id, path="state/token")


def test_an_agents_standard_error_is_its_log(daemon, run):
    assert daemon.client.run.log(run.id).text == "to the log"

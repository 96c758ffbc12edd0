"""An open session."""

import pytest

from tests.client.acp.editor import Editor


@pytest.fixture
def editor(daemon):
    editor = Editor(daemon).open()
    yield editor
    editor.close()

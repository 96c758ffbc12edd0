"""The full-text index of runs and plans."""

import re

from pilotd.store.writer import Writer
from pilotd_protocol import Plan, Run

# Of one prompt or answer, and of all that a run or a plan has.
_PIECE_CHARS, _TOTAL_CHARS = 128 * 1024, 1_000_000
_TERM = re.compile(r'"([^"]*)"|([^\s"]+)')
_ADD_TO_RUN = f"""
    INSERT OR REPLACE INTO run_search (rowid, title, text)
    SELECT n, ?, substr(
        coalesce((SELECT text || char(10) FROM run_search WHERE rowid = n), '') || ?,
        -{_TOTAL_CHARS}
    ) FROM runs WHERE id = ?
"""
_SET_PLAN = """
    INSERT OR REPLACE INTO plan_search (rowid, title, text) SELECT n, ?, ? FROM plans WHERE id = ?
"""


class SearchIndex:
    """Save the run or the plan first, in the same transaction or an earlier one."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def add_to_run(self, run: Run, text: str) -> None:
        if len(text) > _PIECE_CHARS:
            text = f"{text[: _PIECE_CHARS // 2]}\n{text[-_PIECE_CHARS // 2 :]}"
        self._writer.execute_last(_ADD_TO_RUN, run.title, text.replace("\0", " "), run.id)

    def set_plan(self, plan: Plan) -> None:
        texts, left = [plan.goal or ""], _TOTAL_CHARS
        for step in plan.steps:
            texts += (
                own := [*filter(None, (step.title, step.instruction, step.command, step.summary))]
            )
            if (left := left - sum(map(len, own))) < 0:
                break
        self._writer.execute_last(_SET_PLAN, plan.title, "\n".join(texts)[:_TOTAL_CHARS], plan.id)


def match_expression(query: str) -> str:
    """Each term is quoted, so that nothing in it is taken for FTS5's own syntax."""
    terms = []
    for phrase, word in _TERM.findall(query.replace("\0", " ")):
        # A term with no letter or digit has no token, and would match nothing.
        if any(map(str.isalnum, text := phrase or word)):
            terms.append(f'"{text}"' + "*" * word.endswith("*"))
    return " ".join(terms) or '""'

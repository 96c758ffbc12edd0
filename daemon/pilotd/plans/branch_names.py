"""The names of the branches that plans are delivered on."""

import re
from datetime import datetime

from pilotd_protocol import Plan
from pilotd_protocol.decoding import BadInput


def filled(pattern: str, plan: Plan) -> str:
    """The date is today's, on the daemon's machine. Raises BadInput."""
    today = datetime.now().astimezone().date().isoformat()
    name = pattern.replace("{date}", today).replace("{plan}", plan.id)
    if unknown := re.search(r"\{\w*\}", name):
        raise BadInput(f"branch: only {{date}} and {{plan}} are filled in, not {unknown[0][:100]}.")
    return name

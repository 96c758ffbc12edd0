"""What `doctor` says of a pool: it starts a worker on each node, and looks for the agents."""

from collections.abc import Mapping

from pilotd.errors import RunFailed
from pilotd.pools.service import Pools
from pilotd.processes.bubblewrap import remedy
from pilotd.storable import storable
from pilotd_protocol import Check

_SECONDS = 45


async def check_node(pools: Pools, pool: str, node: str, programs: Mapping[str, str]) -> Check:
    """`programs` are those of the backends, by name."""
    name = f"pool {pool}" + f" on {node}" * bool(node)
    try:
        placement = await pools.try_out(pool, node, _SECONDS)
        try:
            found = [
                one for one, program in programs.items() if await placement.find_program(program)
            ]
        finally:
            pools.release(placement)
            pools.end_workers_of(placement.worker.job.owner)
    except RunFailed as error:
        hint = "Mend that, or the pool's settings in the config."
        return Check(name, "error", error.failure.message, hint)
    started = f'A worker starts on "{placement.worker.node_name}"'
    if problem := placement.worker.node.sandbox_problem:
        hint = f'{remedy(problem)} Until then, it refuses runs unless sandbox is "off".'
        return Check(name, "error", storable(f"{started}, with no sandbox: {problem}."), hint)
    if not found:
        message = f"{started}, and finds no agent on its PATH ({placement.search_path})."
        hint = f"Install one there, or set PATH in pools.{pool}.env."
        return Check(name, "warning", storable(message), hint)
    return Check(name, "ok", storable(f"{started}, and finds {', '.join(found)}."))

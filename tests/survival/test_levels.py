"""A daemon that has done many runs holds no more than one that has done few."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.skills import install

MIB = 1 << 20


@pytest.mark.timeout(3600)
def test_memory_descriptors_and_processes_stay_level(start_daemon, pytestconfig):
    daemon = start_daemon()
    place = {"workspace": daemon.workspace, "profile": "edit"}
    chat = daemon.script("write('f'); tool('load_skill', name='none'); say('x' * 20_000)")
    skill = install(daemon, "say(dict(__SKILL_DONE__=True, summary='done'))")
    step = daemon.agent_step("write('g'); report()", id="b", depends_on=["a"], check="true")

    def five_runs(_):
        with daemon.client.subscribe(types=["plan.updated"]):
            plan = daemon.run_plan({"id": "a", "command": "echo a"}, step, profile="edit")
        runs = [
            daemon.client.run.start(**place, **job)
            for job in ({"prompt": chat}, {"skill": skill}, {"prompt": daemon.script("1 / 0")})
        ]
        ended = [daemon.client.run.wait(run.id).status for run in runs]
        assert [plan.status, *ended] == ["completed", "completed", "completed", "failed"]

    def levels_after(runs):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(five_runs, range(runs // 5)))
        (daemon.root / "home/received.jsonl").write_text("")
        process = psutil.Process(daemon.process.pid)
        assert not process.children(recursive=True)
        return process.memory_info().rss / MIB, process.num_fds(), process.num_threads()

    # Caches fill during the first quarter.
    levels = [levels_after(500 if pytestconfig.option.long else 15) for _ in range(4)]
    print("\nMiB, descriptors, threads:", [(round(mib, 1), *rest) for mib, *rest in levels])
    (memory, descriptors, threads), last = levels[0], levels[-1]
    assert last[0] < memory + (5 if pytestconfig.option.long else 10)
    assert last[1] <= descriptors + 2
    assert last[2] <= threads + 4

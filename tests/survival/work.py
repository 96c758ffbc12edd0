"""Work of every kind. Each piece writes what it really did to a trace, under its run's id."""

import shutil
from itertools import count

from tests.support.projects import INIT, SAVE, sh
from tests.support.skills import install

AGENT = """
import subprocess, time
run = next(name[6:22].lower() for name in os.environ if name.startswith("PILOT_RUN_"))
def trace(what):
    with open({trace!r}, "a") as file:
        file.write(f"{{run}} {{what}}\\n")
def act():
    if ask(command="deploy") == "yes":
        trace("acted")
trace("began")
subprocess.Popen(["sleep", "600"], start_new_session=True)
"""
WORKS = "say('Working'); act(); time.sleep(0.05); act(); trace('ended')\n"
HELD = "In mid-turn"
WAITS_ONCE = f"""
if not os.path.exists("held"):
    open("held", "w").close(); say({HELD!r}); cancelled.wait()
os.remove("held")
"""
# After a failed check, the agent says the same again.
REPORT = "while True: report(); end_turn()"
DONE = "while True: say(dict(__SKILL_DONE__=True, summary='done')); end_turn()"
# Notes each call, in the folder above the project.
FORGE = {"remote": "../remote", "command": ["sh", "-c", 'sleep 0.05; echo >> "../calls-$PLAN_ID"']}


class Work:
    """Each method returns a method of the API and its parameters."""

    def __init__(self, daemon, random):
        self.trace = daemon.root / "trace/lines"
        self._daemon = daemon
        self._random = random
        self._numbers = count()
        self._project = daemon.root / "project"
        self._project.mkdir()
        start = f"{INIT}; touch a; {SAVE}; git init -q --bare ../remote"
        sh(daemon, start, self._project)
        agent = AGENT.format(trace=str(self.trace))
        self._works = daemon.script(f"{agent}{WORKS}{REPORT}")
        self._loops = daemon.script(f"{agent}while not cancelled.is_set(): act()")
        self._waits = daemon.script(f"{agent}{WAITS_ONCE}{WORKS}{REPORT}")
        self._chats = daemon.script(f"{agent}{WORKS}say('Done')")
        self._skill = install(daemon, f"{agent}{WORKS}{DONE}")
        daemon.when_resumed(f"{agent}trace('ended')\n{DONE}")

    def any(self):
        kinds = (self.plan, self.plan, self.plan, self.goal, self.skill, self.chat, self.stream)
        return self._random.choice(kinds)()

    def plan(self):
        pick = self._random.choice
        params = self._named(
            steps=self.steps(),
            max_parallel=pick((1, 3)),
            on_failure=pick(("auto", "auto", "escalate", "fail")),
            isolation=pick(("none", "none", "copy", "per_step")),
        )
        if params["isolation"] != "none":
            params["workspace"] = self._daemon.root / params["title"]
            shutil.copytree(self._project, params["workspace"])
            params |= pick(({}, {"deliver": {"to": "forge"}})) | pick(({}, {"verify": "true"}))
        return "plan.create", params

    def held_plan(self):
        """Its one step stays in its first turn until a restart resumes it."""
        steps = [{"id": "held", "title": "Held", "instruction": self._waits}]
        params = self._named(steps=steps, on_failure="auto", isolation="none")
        return "plan.create", params | {"profile": "auto"}

    def follow_up(self, plan_id):
        title, refresh = f"work-{next(self._numbers)}", self._random.random() < 0.3
        params = {"plan_id": plan_id, "title": title, "steps": self.steps(), "refresh": refresh}
        return "plan.follow_up", params

    def goal(self):
        goal = self._daemon.script(f"say({ {'steps': self.steps()}!r})")
        return "plan.create", self._named(goal=goal, isolation="none")

    def skill(self):
        return "run.start", self._named(skill=self._skill)

    def chat(self):
        return "run.start", self._named(prompt=self._chats)

    def stream(self, load="chunks=100 rate=500"):
        return "run.start", self._named(prompt=f"@load {load}") | {"profile": "load"}

    def schedule(self):
        method, params = self._random.choice((self.skill, self.plan))()
        job = {method.partition(".")[0]: params}
        return "schedule.create", {"every": 1, "max_failures": 1000, **job}

    def steps(self):
        random, steps = self._random, []
        for _ in range(random.randint(1, 4)):
            step = {"id": f"s{(n := next(self._numbers))}", "title": f"Step {n}"}
            step["depends_on"] = [other["id"] for other in steps if random.random() < 0.5]
            step |= random.choices(
                [
                    {"command": self._command(step["id"])},
                    {"instruction": self._works},
                    {"skill": self._skill},
                    {"instruction": self._loops},
                ],
                weights=(8, 6, 2, 1),
            )[0]
            if random.random() < 0.3:
                step["check"] = self._note("checked") if random.random() < 0.9 else "false"
            steps.append(step)
        return steps

    def lines(self):
        """Empties the trace."""
        lines = [tuple(line.split()) for line in self.trace.read_text().splitlines()]
        self.trace.write_text("")
        return lines

    def _command(self, name):
        note = self._note
        return f"{note('began')}; setsid sleep 600 & sleep 0.05; touch made-{name}; {note('ended')}"

    def _note(self, what):
        run = "$(env | grep ^PILOT_RUN_ | cut -c7-22 | tr A-Z a-z)"
        return f'echo "{run} {what}" >> {self.trace}'

    def _named(self, **params):
        return {
            "title": f"work-{next(self._numbers)}",
            "workspace": self._daemon.workspace,
            "profile": self._random.choice(("ask", "auto", "boxed")),
            **params,
        }

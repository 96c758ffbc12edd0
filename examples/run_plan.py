import sys

import pilotd_client

with pilotd_client.connect() as pilot:
    plan = pilot.plan.wait(pilot.plan.create(workspace=".", goal=sys.argv[1]).id)
    pilot.plan.approve(plan.id, revision=plan.revision)
    plan = pilot.plan.wait(plan.id)  # until it ends, or needs a person
    print(plan.status, [step.summary for step in plan.steps], plan.pending)
    print(pilot.plan.diff(plan.id).patch)  # your folder is unchanged until you apply this

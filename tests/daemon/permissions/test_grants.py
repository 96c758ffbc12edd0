from tests.support.wire import refused

MAKE = "ask(command='make')"


def asked_of_a_person(daemon, source, answer, profile="ask", **params):
    """Run a chat, give every request the same answer, and return what was asked."""
    run, previews = daemon.chat(source, profile), []
    while not (run := daemon.client.run.wait(run.id)).final:
        decided = daemon.client.permission.decide(run.pending[0].id, decision=answer, **params)
        previews.append(decided.detail.command or decided.detail.paths[0].rpartition("/")[2])
    return previews


def test_a_grant_for_a_run_matches_exactly_and_ends_with_it(daemon):
    source = f"{MAKE}; {MAKE}; ask(command='make all'); write('a'); write('a'); write('b')"
    assert asked_of_a_person(daemon, source, "allow", remember="run") == [
        "make",
        "make all",
        "a",
        "b",
    ]
    assert not daemon.client.grant.list(workspace=daemon.workspace).items
    assert asked_of_a_person(daemon, MAKE, "allow") == ["make"]
    assert "always" not in str([message.get("result") for message in daemon.sent_to_agents()])


def test_a_grant_for_a_workspace_lasts_until_it_is_revoked(start_daemon, tmp_path):
    daemon = start_daemon()
    asked_of_a_person(daemon, MAKE, "allow", remember="workspace")
    daemon.restart()
    [grant] = daemon.client.grant.list().items
    assert (grant.subject.command, grant.profile, grant.principal) == ("make", "ask", "owner")
    assert asked_of_a_person(daemon, MAKE, "deny") == []
    assert daemon.client.permission.list().items[-1].rule == f"grant: {grant.id}"
    assert asked_of_a_person(daemon, MAKE, "deny", "edit") == ["make"]
    assert asked_of_a_person(daemon, "ask(command='make', workdir='sub')", "deny") == ["make"]
    elsewhere = daemon.client.permission.explain(
        workspace=tmp_path / "tmp", profile="ask", command="make"
    )
    assert elsewhere.outcome == "ask"
    daemon.client.grant.revoke(grant.id)
    assert asked_of_a_person(daemon, MAKE, "deny") == ["make"]
    with refused("not_found"):
        daemon.client.grant.revoke(grant.id)


def test_a_denial_can_be_remembered_too(daemon):
    assert asked_of_a_person(daemon, f"{MAKE}; assert {MAKE} == 'no'", "deny", remember="run") == [
        "make"
    ]


def test_a_grant_for_a_plan_settles_its_other_steps_and_no_other_plan(daemon):
    steps = [daemon.agent_step(f"{MAKE}; report()", id=id) for id in "abc"]
    plan = daemon.run_plan(*steps, profile="ask", max_parallel=2)
    daemon.until(lambda e: e.data.plan and len(e.data.plan.pending) == 2, plan_id=plan.id)
    daemon.client.permission.decide(plan.pending[0].id, decision="allow", remember="plan")
    assert daemon.client.plan.wait(plan.id).status == "completed"
    assert asked_of_a_person(daemon, MAKE, "deny") == ["make"]
    assert not daemon.client.grant.list(workspace=daemon.workspace).items


def test_a_grant_made_in_a_copy_holds_for_the_original_folder_but_not_for_a_planner(daemon):
    plan = daemon.run_plan(
        daemon.agent_step("write('f'); report()"), profile="ask", isolation="copy"
    )
    daemon.client.permission.decide(plan.pending[0].id, decision="allow", remember="workspace")
    assert asked_of_a_person(daemon, "write('f')", "deny") == []
    plan = daemon.plan_goal(daemon.script("write('f')"), profile="ask")
    daemon.client.plan.wait(plan.id)
    assert daemon.client.permission.list(plan_id=plan.id).items[0].rule == "read_only"


def test_what_cannot_be_remembered_is_refused(daemon):
    run = daemon.client.run.wait(daemon.chat("ask('edit')").id)
    with refused("invalid_params", "remember"):
        daemon.client.permission.decide(run.pending[0].id, decision="allow", remember="run")
    daemon.client.run.cancel(run.id)

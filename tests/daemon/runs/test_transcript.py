def test_chunks_and_partial_updates_are_folded_into_items(daemon):
    run = daemon.finished_chat("""
        mcp("tools/list")
        update("agent_thought_chunk", content={"type": "text", "text": "Hm"})
        say("Let me "); say("look.")
        call = begin_call("execute", rawInput={})
        update("tool_call_update", toolCallId=call, title="ls", rawInput={"command": "ls -l"})
        output = [{"type": "content", "content": {"type": "text", "text": "a.txt"}}]
        update("tool_call_update", toolCallId=call, status="completed", content=output)
        begin_call()
        say("One.", messageId="1"); say("Two.", messageId="2")
    """)
    assert (run.status, run.output_text, run.agent) == ("completed", "Two.", "scripted 1.0")
    items = daemon.transcript(run.id)[1:]
    assert [(item.kind, item.text, item.status) for item in items] == [
        ("thought", "Hm", None),
        ("message", "Let me look.", None),
        ("tool_call", "ls", "completed"),
        ("tool_call", "read", "unfinished"),
        ("message", "One.", None),
        ("message", "Two.", None),
        ("status", "Completed.", "completed"),
    ]
    assert (items[2].name, items[2].input_summary, items[2].result) == ("execute", "ls -l", "a.txt")


def test_a_very_long_message_goes_on_in_further_items(daemon):
    run = daemon.finished_chat("for n in range(10): say(str(n) * 1_000_000)")
    first, second = daemon.transcript(run.id, "message")[1:]
    assert second.continues == first.id
    assert first.text + second.text == "".join(str(n) * 1_000_000 for n in range(10))
    assert run.output_truncated and set(run.output_text) == {"9"}


def test_a_commands_output_streams_while_it_runs(daemon):
    gate = daemon.gate()
    command = f"printf 'early \\303'; {gate.command}; printf '\\251 \\377 \\0' >&2"
    plan = daemon.approved({"id": "a", "command": command})
    daemon.until_text("early", plan_id=plan.id)
    gate.open()
    run = daemon.client.run.wait(plan.steps[0].run_id)
    call, output, _ = daemon.transcript(run.id)
    assert (run.backend, call.status, output.parent_id) == ("shell", "completed", call.id)
    assert output.text == run.output_text == "early \u00e9 \ufffd \0"

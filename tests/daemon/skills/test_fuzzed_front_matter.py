import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pilotd.skills import document
from pilotd_protocol.decoding import BadInput

PIECES = [
    *("\nname: ", "\ndescription: ", "\nmetadata:", "\nlicense: ", "pilotd-status: unverified"),
    *("\n", "\n  ", "\n- ", "\n? ", "\t", ": ", ", ", " #", "---", "...", "|", ">-", "'", '"'),
    *("[", "]", "{", "}", "&a ", "*a", "!x ", "!!binary ", "<<: ", "%", "\\", "\\ud83d", "\\0"),
]
SOUP = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@settings(max_examples=500)
@given(SOUP, SOUP, SOUP)
@example("", "a", '\nmetadata:\n  pilotd-run: "\\ud83d"')
@example("pilotd-status: unverified", "a", "")
def test_any_front_matter_is_refused_or_can_be_listed_and_saved_again(before, description, after):
    text = f"---\n{before}\ndescription: {description}{after}\n---\nThe body"
    try:
        read = document.parse(text, "a")
    except BadInput as error:
        assert "front matter" in str(error)
        return
    assert msgspec.json.encode([read.description, read.run_id, read.warnings])
    again = document.parse(read.render().encode().decode(), "a")
    assert (again.description, again.body) == (read.description, read.body)
    assert again.verified == read.verified
    assert document.parse(document.confirmed(text, "a"), "a").verified

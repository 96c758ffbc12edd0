import json
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.panel.finding import ONE_BROWSER, status
from tests.support.tools import CLIENTS, node_folder

pytestmark = ONE_BROWSER
ANSWER = """
| Name | Size |
|---|--:|
| a | 1 |

1. Outer
   - Inner:
     ```python
     2**3 + 4**5
     ```

~~~
f(**a, **b)
~~~

````
```
````

> 2**n + 4**5, 2*3*4, __init__.py, **bold**, [docs](https://docs.test/a) and ![map](https://far.test/m.png)
"""


def node(*words, **options):
    return subprocess.check_output([node_folder() / "node", *words], cwd=CLIENTS, **options)


def test_markdown_is_drawn_as_commonmarks_examples_say(page):
    listing = "console.log(JSON.stringify(require('commonmark-spec').tests))"
    examples = json.loads(node("-e", listing).decode().replace("→", "\\t"))
    source = Path(__file__).with_name("commonmark.js").read_bytes()
    page.evaluate(node("node_modules/.bin/esbuild", "--bundle", input=source).decode())
    outcome = page.evaluate("(examples) => compare(examples)", examples)
    assert outcome["differing"] == outcome["foreign"] == []
    assert outcome["compared"] > 540


def test_code_stays_code_and_a_persons_words_stay_as_typed(daemon, page, show):
    run = daemon.waiting_chat(f"say({ANSWER!r})")
    daemon.client.run.reply(run.id, text="f(**a, **b) and *this*")
    show(daemon, run=run.id)
    answer = page.locator(".assistant")
    expect(answer.get_by_role("cell")).to_have_text(["a", "1"])
    expect(answer.locator("ol ul pre")).to_have_text("2**3 + 4**5")
    expect(answer.locator("pre")).to_have_text(["2**3 + 4**5", "f(**a, **b)", "```"])
    expect(answer.locator("blockquote")).to_have_text(
        "2**n + 4**5, 2*3*4, __init__.py, bold, docs (https://docs.test/a) "
        "and map (https://far.test/m.png)"
    )
    expect(answer.locator("strong")).to_have_text("bold")
    expect(page.locator(".user .verbatim").last).to_have_text("f(**a, **b) and *this*")


def test_output_has_its_colours_and_an_edit_shows_only_what_changed(daemon, page, show):
    run = daemon.finished_chat(r"""
        printed = dict(type="text", text="10%\r\x1b[1;31mFAILED\x1b[0m\x1b[K one\r\n")
        lines = "".join(f"line {n}\n" for n in range(40))
        edit = dict(path="/a.txt", oldText=lines, newText=lines.replace("line 20", "twenty"))
        content = [dict(type="content", content=printed), dict(type="diff", **edit)]
        update("tool_call", toolCallId="a", title="Mend", status="completed", content=content)
    """)
    show(daemon, run=run.id)
    expect(status(page)).to_have_text("completed")
    page.get_by_role("button", name="Mend").click()
    expect(page.locator(".tool_call pre").first).to_have_text("FAILED one")
    expect(page.locator(".ansi-red")).to_have_text("FAILED")
    expect(page.locator(".added, .removed")).to_have_text(["-line 20", "+twenty"])

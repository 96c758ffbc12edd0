"""What the load agent's stamps show: loss, order, rate and delay."""

import re
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from statistics import median

from tests.support.raw_socket import Socket, note_until

LAST_PROMPT = "The end of the crowd"
_STAMP = re.compile(r"#(\d+)@(\d+);")


class Arrivals:
    """Raises AssertionError unless each stamp came once, and in order."""

    def __init__(self, pieces, expected):
        times, texts = zip(*pieces, strict=True)
        ends = list(accumulate(map(len, texts)))
        self.sent, self.arrived = [], []
        for number, stamp in enumerate(_STAMP.finditer("".join(texts))):
            assert int(stamp[1]) == number, f"Chunk {stamp[1]} came in the place of {number}."
            self.sent.append(int(stamp[2]))
            self.arrived.append(times[bisect_left(ends, stamp.end())])
        assert len(self.sent) == expected, f"{len(self.sent)} of {expected} came."

    @property
    def seconds(self):
        return (self.arrived[-1] - self.sent[0]) / 1e9

    @property
    def rate(self):
        return len(self.sent) / self.seconds

    @property
    def median_delay_ms(self):
        return median(b - a for a, b in zip(self.sent, self.arrived, strict=True)) / 1e6


def acp_texts(messages):
    for arrived, message in messages:
        content = message.get("params", {}).get("update", {}).get("content")
        if content:
            block = content[0]["content"] if isinstance(content, list) else content
            yield arrived, block["text"]


def events_in(messages):
    for arrived, message in messages:
        yield from ((arrived, event) for event in message.get("params", {}).get("events", ()))


def event_texts(events):
    for arrived, event in events:
        item = event["data"].get("item", {})
        if event["type"] == "item.delta":
            yield arrived, event["data"]["text"]
        elif item.get("role") == "assistant":
            yield arrived, item["text"]
        elif item.get("result"):
            yield arrived, item["result"]


def round_trip_ms(texts, expected):
    """The agent times its own requests."""
    found = re.search(r"allowed=(\d+) p50_us=(\d+)", "".join(text for _, text in texts))
    assert int(found[1]) == expected, found[0]
    return int(found[2]) / 1000


def watch_crowd(url, token, clients, runs, count):
    """The median delay of `count` chunks from each run. It reads until `LAST_PROMPT`."""
    sockets = [Socket(url, token) for _ in range(clients)]
    for client in sockets:
        client.call("event.subscribe", after=0)
    note_until(sockets, LAST_PROMPT.encode())
    delays = []
    for client in sockets:
        by_run = defaultdict(list)
        for arrived, event in events_in(client.messages()):
            by_run[event["run_id"]] += event_texts([(arrived, event)])
        streams = [texts for texts in by_run.values() if texts and texts[0][1].startswith("#")]
        assert len(streams) == runs
        delays += [Arrivals(texts, count).median_delay_ms for texts in streams]
    return median(delays)

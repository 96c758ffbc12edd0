"""Mutated requests, through the proxy's parsing. Nothing here opens a connection."""

from random import Random
from urllib.parse import urlsplit

import h11
import pytest

from pilotd.hosts import Address
from pilotd.proxy.gate import NotServed
from pilotd.proxy.requests import passed_on, target_of

SAMPLES = [
    b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n",
    b"CONNECT [::1]:22 HTTP/1.0\r\n\r\n",
    b"GET http://a.test/x?y#z HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n\r\n",
    b"POST http://0x7f.1:81 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nxy",
]
PIECES = [
    *(bytes([byte]) for byte in b"@:/\\.?#[]% \t\r\n\0\xff*0A"),
    *(b"\r\n", b"b.test", b":99999", b"%2e", b"http://", b"a" * 300),
    *(b"\r\nHost: b.test", b"\r\nTransfer-Encoding: chunked", b"\r\nConnection: keep-alive"),
]


def first_request(data):
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(data)
    return parser.next_event()


@pytest.mark.timeout(1200)
def test_a_request_is_refused_or_goes_on_to_the_address_that_was_checked(pytestconfig):
    random, passed = Random(pytestconfig.option.seed), 0
    for _ in range(500_000 if pytestconfig.option.long else 10_000):
        data = random.choice(SAMPLES)
        for _ in range(random.randint(1, 3)):
            at = random.randint(0, len(data))
            data = data[:at] + random.choice(PIECES) + data[at + random.randint(0, 2) :]
        try:
            if not isinstance(request := first_request(data), h11.Request):
                continue
            target = target_of(request)
            onward = target.path and h11.Connection(h11.CLIENT).send(passed_on(request, target, []))
        except (h11.ProtocolError, NotServed):
            continue
        assert Address.parse(str(target.address)) == target.address, data
        if onward:
            # As an upstream proxy would read it.
            again = first_request(onward)
            url, headers = urlsplit(again.target.decode()), dict(again.headers)
            assert Address(url.hostname, url.port or 80) == target.address, data
            assert (headers[b"host"].decode(), headers[b"connection"]) == (url.netloc, b"close"), (
                data
            )
            assert b"proxy-authorization" not in headers, data
            passed += 1
    assert passed > 200

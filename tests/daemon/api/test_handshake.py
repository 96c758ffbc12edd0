import socket

import pytest
from websockets.exceptions import InvalidStatus

from pilotd.api.listener import Listener, bind
from pilotd.config import Config
from tests.support.wire import exchange, request


def status_of_refusal(daemon, **options):
    with pytest.raises(InvalidStatus) as refusal:
        daemon.socket(**options)
    return refusal.value.response.status_code


@pytest.mark.parametrize("header", [None, "", "Bearer", "Bearer ", "Bearer wrong", "Basic {token}"])
def test_a_handshake_without_the_token_is_refused(daemon, header):
    headers = {} if header is None else {"Authorization": header.format(token=daemon.token)}
    assert status_of_refusal(daemon, additional_headers=headers) == 401


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1", ""])
def test_an_origin_that_is_not_allowed_is_refused_even_with_the_token(daemon, origin):
    assert status_of_refusal(daemon, origin=origin) == 403


def test_an_origin_that_matches_the_host_is_still_refused(daemon):
    assert status_of_refusal(daemon, origin=daemon.url.replace("ws:", "http:")) == 403


def test_a_browser_of_an_allowed_origin_sends_its_token_as_a_subprotocol(start_daemon):
    daemon = start_daemon(allowed_origins=["https://app.example"])
    browser = {"origin": "https://app.example", "additional_headers": {}}
    socket = daemon.socket(subprotocols=[f"bearer.{daemon.token}", "pilotd"], **browser)
    assert socket.subprotocol == "pilotd"
    assert "result" in exchange(socket, request("daemon.status"))
    assert status_of_refusal(daemon, subprotocols=["pilotd", "bearer.wrong"], **browser) == 401
    assert daemon.token not in str(daemon.logs)


def test_small_frames_are_not_held_back_for_an_acknowledgement():
    with bind(("127.0.0.1", 0)) as bound:
        Listener(bound, Config())
        with socket.create_connection(bound.getsockname()), bound.accept()[0] as accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

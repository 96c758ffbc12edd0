"""The first program in a contained sandbox: opens its listeners, hands them out, and is replaced.

Its arguments are a socket's descriptor, the addresses to listen on, and the command to run.
It is run by its path, so it imports only the standard library.
"""

import os
import signal
import socket
import sys


def hand_out(channel: socket.socket, addresses: list[str]) -> None:
    listeners = {}
    for number, address in enumerate(addresses):
        host, _, port = address.rpartition(":")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listeners[number] = socket.create_server((host, int(port)), family=family, backlog=1024)
        except OSError as error:
            print(f"pilotd: {address} is not passed in: {error.strerror}", file=sys.stderr)
    socket.send_fds(channel, [bytes(listeners)], [one.fileno() for one in listeners.values()])


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as to_daemon:
        hand_out(to_daemon, sys.argv[2].split())
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execv(sys.argv[3], sys.argv[3:])
    except OSError as failure:
        sys.exit(f"{sys.argv[3]}: {failure.strerror}")

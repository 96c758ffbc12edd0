"""A program that opens listeners inside sandboxes' network namespaces, for the daemon.

Only a process with one thread can enter a namespace, and starting Python in each sandbox would
double the time of a short step. It is run by its path, so it imports only the standard library.

A request on its standard input is a process's id and then addresses. The reply has a byte for
each address that it could listen on, with those sockets. It ends when its input does.
"""

import ctypes
import fcntl
import os
import socket
from contextlib import suppress

_NS_GET_USERNS, _IP_FREEBIND = 0xB701, 15
_FAILED = b"\xff"
_libc = ctypes.CDLL(None, use_errno=True)


def listen_inside(pid: str, addresses: list[str]) -> dict[int, socket.socket]:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if _libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    listeners = {}
    for number, address in enumerate(addresses):
        host, _, port = address.rpartition(":")
        # The machine may have no IPv6.
        with suppress(OSError):
            listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            # bubblewrap may not have brought loopback up yet.
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
            listener.bind((host, int(port)))
            listener.listen(1024)
            listeners[number] = listener
    return listeners


def answer(daemon: socket.socket, request: bytes) -> None:
    pid, *addresses = request.decode().split()
    try:
        listeners = listen_inside(pid, addresses)
    except OSError as error:
        daemon.send(_FAILED + str(error).encode())
    else:
        socket.send_fds(daemon, [bytes(listeners)], [one.fileno() for one in listeners.values()])


if __name__ == "__main__":
    channel = socket.socket(fileno=0)
    while received := channel.recv(1 << 16):
        # There is no way back out of a namespace.
        if not os.fork():
            try:
                answer(channel, received)
            finally:
                os._exit(0)
        os.wait()

"""Taking the person at the terminal through a sign-in."""

import codecs
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio

from pilotd_client import AsyncClient, RpcError
from pilotd_client.cli.terminal import Terminal, indented, one_line, read_input
from pilotd_client.tasks import task_group
from pilotd_protocol import AuthMethod, SignIn, SignInStatus
from pilotd_protocol.decoding import BadInput, decode_text


async def choose_method(terminal: Terminal, methods: Sequence[AuthMethod]) -> str:
    numbered = {str(number): method.id for number, method in enumerate(methods, 1)}
    for number, method in zip(numbered, methods, strict=True):
        terminal.say(f"  [{number}] {one_line(method.label)}  {one_line(method.description)}")
    while (answer := await terminal.ask("Sign in with:")) not in numbered:
        pass
    return numbered[answer]


async def carry_through(
    client: AsyncClient, terminal: Terminal, sign_in: SignIn, files: Sequence[str] = ()
) -> SignIn:
    shown: object = None
    tried = False
    while not sign_in.final:
        if sign_in.status is SignInStatus.WAITING:
            if shown != (shown := (sign_in.message, sign_in.url, sign_in.user_code)):
                _show(terminal, sign_in)
            if sign_in.error and tried:
                terminal.say(sign_in.error, "red")
                # Only a person can come up with something else.
                if not terminal.interactive or files:
                    await client.auth.cancel(sign_in.id)
                    return sign_in
            if sign_in.terminal_id is not None:
                await _attach(client, terminal, sign_in.terminal_id)
            elif sign_in.takes is not None:
                sign_in, tried = await _supply(client, terminal, sign_in, files), True
                continue
        sign_in = await client.auth.wait(sign_in.id, version=sign_in.version)
    return sign_in


def _show(terminal: Terminal, sign_in: SignIn) -> None:
    terminal.say(indented("| ", sign_in.message, 0))
    for label, value in (("Open", sign_in.url), ("Code", sign_in.user_code)):
        if value:
            terminal.say(f"{label}: {one_line(value)}", "bold")


async def _supply(
    client: AsyncClient, terminal: Terminal, sign_in: SignIn, files: Sequence[str]
) -> SignIn:
    """A browser may finish the sign-in while the question is on the screen."""
    secret, credentials, answered = None, None, False
    async with task_group() as asking:

        async def withdraw() -> None:
            nonlocal sign_in
            version = sign_in.version
            while sign_in.version == version:
                sign_in = await client.auth.wait(sign_in.id, version=version)
            asking.cancel_scope.cancel()

        asking.start_soon(withdraw)
        if sign_in.takes == "credentials":
            credentials = await _credentials(terminal, sign_in, files)
        elif sign_in.takes == "secret":
            secret = await _secret(terminal)
        else:
            await _line(terminal, "Press Enter when you have signed in:")
        answered = True
    if not answered:
        return sign_in
    return await client.auth.submit(sign_in.id, secret=secret, credentials=credentials)


async def _secret(terminal: Terminal) -> str:
    with _mode(echo=False):
        while not (secret := await _line(terminal, "Paste it (it stays hidden):")):
            pass
    if terminal.interactive:
        terminal.say()
    return secret


async def _line(terminal: Terminal, prompt: str) -> str:
    if os.isatty(0):
        return await terminal.ask(prompt)
    data = b""
    while not data.endswith(b"\n") and (more := await read_input(1)):
        data += more
    if not data:
        raise BadInput("Standard input has ended, and the sign-in needs a line from it.")
    return decode_text(data).strip()


async def _credentials(terminal: Terminal, sign_in: SignIn, files: Sequence[str]) -> dict[str, str]:
    paths = {os.path.basename(path): path for path in files}
    if not paths and not terminal.interactive:
        raise BadInput(f"Give {', '.join(slot.name for slot in sign_in.files)} with --file.")
    for slot in () if paths else sign_in.files:
        prompt = f"The path of {one_line(slot.name)}{'' if slot.required else ', if any'}:"
        while not (path := await terminal.ask(prompt)) and slot.required:
            pass
        paths |= {slot.name: path} if path else {}
    try:
        return {name: decode_text(Path(p).expanduser().read_bytes()) for name, p in paths.items()}
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}.") from None


async def _attach(client: AsyncClient, terminal: Terminal, terminal_id: str) -> None:
    """The login command gets the whole terminal, escape sequences included, as it would by hand."""

    async def send_keys() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(RpcError):
            while data := await read_input(4096):
                await client.terminal.write(terminal_id, text=decoder.decode(data))

    async def send_size() -> None:
        with anyio.open_signal_receiver(signal.SIGWINCH) as changes, suppress(RpcError):
            while True:
                columns, rows = (min(max(n, 1), 1000) for n in os.get_terminal_size())
                await client.terminal.resize(terminal_id, columns=columns, rows=rows)
                await anext(changes)

    with _mode(raw=terminal.interactive):
        async with task_group() as tasks:
            tasks.start_soon(send_keys)
            if terminal.interactive:
                tasks.start_soon(send_size)
            offset, ended = 0, False
            while not ended:
                output = await client.terminal.read(terminal_id, offset=offset)
                offset, ended = output.next_offset, output.ended
                if terminal.interactive:
                    sys.stdout.write(output.text)
                    sys.stdout.flush()
                else:
                    terminal.say(output.text, end="")


@contextmanager
def _mode(*, raw: bool = False, echo: bool = True) -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before, changed = termios.tcgetattr(0), termios.tcgetattr(0)
    if raw:
        tty.setraw(0)
    elif not echo:
        changed[3] &= ~termios.ECHO
        termios.tcsetattr(0, termios.TCSADRAIN, changed)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)

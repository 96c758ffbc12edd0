from pilotd.api.call import Call, method
from pilotd_protocol import (
    Empty,
    TerminalOutput,
    TerminalRead,
    TerminalResize,
    TerminalWrite,
    methods,
)


@method(methods.TERMINAL_READ)
async def read(call: Call, params: TerminalRead) -> TerminalOutput:
    terminal = call.services.sign_ins.terminal(params.terminal_id)
    return await terminal.read(params.offset, params.timeout)


@method(methods.TERMINAL_WRITE)
async def write(call: Call, params: TerminalWrite) -> Empty:
    await call.services.sign_ins.terminal(params.terminal_id).write(params.text)
    return Empty()


@method(methods.TERMINAL_RESIZE)
async def resize(call: Call, params: TerminalResize) -> Empty:
    call.services.sign_ins.terminal(params.terminal_id).resize(params.columns, params.rows)
    return Empty()

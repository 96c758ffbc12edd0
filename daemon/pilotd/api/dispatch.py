"""From a frame to its reply.

jsonrpcserver routes each request and builds its response. Batches and malformed requests are
handled here, because it fails a whole batch for one bad member and drops the request's id.
"""

import inspect
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

import anyio
import msgspec

from pilotd.api import handlers  # noqa: F401
from pilotd.api.call import HANDLERS, Call, Services
from pilotd.api.idempotency import Idempotency
from pilotd.logs import log
from pilotd_protocol import METHODS, ErrorKind, Method, RpcError, Run
from pilotd_protocol.base import OpenEnum
from pilotd_protocol.decoding import BadInput, convert, decode_json, suggestion

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import jsonrpcserver

Json = dict[str, Any]


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._health = services.health
        self._idempotency = Idempotency(services.store)
        self._routes: dict[str, Any] = {
            name: partial(self._invoke, method) for name, method in METHODS.items()
        }
        # jsonrpcserver inspects the signature at every call, which is slow unless it is stored.
        signature = inspect.signature(self._routes["client.hello"])
        for route in self._routes.values():
            route.__signature__ = signature

    async def answer(self, call: Call, message: Any) -> bytes | None:
        """The reply to a decoded frame, if it has one."""
        if not isinstance(message, list) or not message:
            reply = await self._answer_one(call, message)
            return None if reply is None else msgspec.json.encode(reply)
        replies: list[Json | None] = [None] * len(message)

        async def answer_member(index: int) -> None:
            replies[index] = await self._answer_one(call, message[index])

        async with anyio.create_task_group() as members:
            for index in range(len(message)):
                members.start_soon(answer_member, index)
        answered = [reply for reply in replies if reply is not None]
        return msgspec.json.encode(answered) if answered else None

    async def _answer_one(self, call: Call, request: Any) -> Json | None:
        if problem := _malformed(request):
            return error_reply(request, RpcError(ErrorKind.INVALID_REQUEST, problem))
        name = request["method"]
        if name not in METHODS:
            hint = suggestion(name, METHODS)
            error = RpcError(ErrorKind.METHOD_NOT_FOUND, f'No method "{name[:100]}". {hint}')
            return error_reply(request, error) if "id" in request else None
        # A change goes through even if its client hangs up.
        with nullcontext() if METHODS[name].writes else call.reads.scope():
            reply = await jsonrpcserver.async_dispatch_to_serializable(
                {**request, "params": [request.get("params")]},
                self._routes,
                context=call,
                deserializer=_unchanged,
                validator=_unchanged,
            )
            assert not isinstance(reply, list)
            return reply
        return None

    async def _invoke(self, method: Method[Any, Any], call: Call, given: Any) -> Any:
        try:
            call.caller.require(method.scopes, method.name)
            if method.frees_space:
                await self._health.make_room()
            if method.writes and (cause := self._store.writer.error):
                message = f"The database cannot be written ({cause}), so nothing was changed."
                raise RpcError(ErrorKind.OVERLOADED, message)
            try:
                result = await self._handle(method, call, _parameters(method, given))
                # Encoded now: the object may have moved on by the time this state is committed.
                encoded = msgspec.json.encode(result)
            finally:
                # An error can reveal state too, so it also waits for the commit.
                if method.writes:
                    await self._store.journal.committed()
            if method.result is Run:
                run = msgspec.json.decode(encoded, type=Run)
                await self._store.views.overlay(call.viewer.key, [run])
                encoded = msgspec.json.encode(run)
            return jsonrpcserver.Success(msgspec.Raw(encoded))
        except BadInput as error:
            return jsonrpcserver.Error(**RpcError(ErrorKind.INVALID_PARAMS, str(error)).to_wire())
        except RpcError as error:
            return jsonrpcserver.Error(**error.to_wire())
        except Exception:
            log.exception("rpc.failed", method=method.name)
            fault = RpcError(ErrorKind.INTERNAL, "A fault in the daemon. See its log.")
            return jsonrpcserver.Error(**fault.to_wire())

    async def _handle(self, method: Method[Any, Any], call: Call, params: Any) -> Any:
        async def act() -> Any:
            if method.starts_work:
                self._health.admit_work()
            return await HANDLERS[method.name](call, params)

        if getattr(params, "idempotency_key", None) is None:
            return await act()
        return await self._idempotency.once(method, params, act)


def parse_frame(frame: bytes) -> Any:
    try:
        return decode_json(frame)
    except BadInput as error:
        raise RpcError(ErrorKind.PARSE_ERROR, f"The frame is not JSON: {error}.") from None


def error_reply(request: Any, error: RpcError) -> Json:
    given = request.get("id") if isinstance(request, dict) else None
    return {"jsonrpc": "2.0", "id": given if _is_id(given) else None, "error": error.to_wire()}


def _is_id(value: Any) -> bool:
    return value is None or type(value) in (str, int, float)


def _malformed(request: Any) -> str | None:
    if not isinstance(request, dict):
        return "A request is a JSON object, and a batch is a list of at least one."
    if request.get("jsonrpc") != "2.0":
        return '"jsonrpc" must be "2.0".'
    if not isinstance(request.get("method"), str):
        return '"method" must be a string.'
    if not _is_id(request.get("id")):
        return '"id" must be a string, a number or null.'
    if not isinstance(request.get("params"), dict | list | None):
        return '"params" must be an object.'
    return None


def _parameters(method: Method[Any, Any], given: Any) -> Any:
    if isinstance(given, list) and given:
        raise BadInput("Parameters are named: pass an object.")
    params = convert(given or {}, method.params)
    for name, value in msgspec.structs.asdict(params).items():
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, OpenEnum) and not one.known:
                hint = suggestion(one, type(one))
                raise BadInput(f'{name}: "{one[:100]}" is not a choice. {hint}')
    return params


def _unchanged(value: Any) -> Any:
    return value

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd_protocol import (
    AuthMethod,
    AuthMethods,
    AuthStart,
    AuthSubmit,
    AuthWait,
    BackendRef,
    Empty,
    Page,
    SignIn,
    SignInRef,
    methods,
)


@method(methods.AUTH_METHODS)
async def list_methods(call: Call, params: AuthMethods) -> Page[AuthMethod]:
    offered = await call.services.sign_ins.methods(params.run_id, params.backend_id)
    place = {one.id: f"{number:03}" for number, one in enumerate(offered)}
    return page_of(offered, lambda one: place[one.id], params, call.services.store.log.head)


@method(methods.AUTH_START)
async def start(call: Call, params: AuthStart) -> SignIn:
    return await call.services.sign_ins.start(params, call.principal)


@method(methods.AUTH_SUBMIT)
async def submit(call: Call, params: AuthSubmit) -> SignIn:
    return await call.services.sign_ins.submit(params)


@method(methods.AUTH_WAIT)
async def wait(call: Call, params: AuthWait) -> SignIn:
    return await call.services.sign_ins.wait(params)


@method(methods.AUTH_CANCEL)
async def cancel(call: Call, params: SignInRef) -> SignIn:
    return call.services.sign_ins.cancel(params.sign_in_id)


@method(methods.AUTH_FORGET)
async def forget(call: Call, params: BackendRef) -> Empty:
    call.services.catalog.backend(params.backend_id).keys.forget()
    return Empty()

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd_protocol import Page, PageParams, Token, TokenCreate, TokenRef, methods


@method(methods.TOKEN_CREATE)
async def create(call: Call, params: TokenCreate) -> Token:
    return call.services.tokens.create(params, call.caller)


@method(methods.TOKEN_LIST)
async def list_tokens(call: Call, params: PageParams) -> Page[Token]:
    tokens = call.services.tokens.listed()
    return page_of(tokens, lambda token: token.name, params, call.services.store.log.head)


@method(methods.TOKEN_REVOKE)
async def revoke(call: Call, params: TokenRef) -> Token:
    token = call.services.tokens.revoke(params.name, call.principal)
    call.services.schedules.pause_those_of(token.name)
    return token

import msgspec

from pilotd.api.call import Call, method
from pilotd.api.paging import page_of
from pilotd.backends.catalog import Catalog
from pilotd_protocol import Empty, Page, PageParams, Profile, ProfileRef, ProfileSave, methods


@method(methods.PROFILE_LIST)
async def list_profiles(call: Call, params: PageParams) -> Page[Profile]:
    catalog = call.services.catalog
    profiles = (_describe(catalog, name) for name in catalog.names())
    return page_of(profiles, lambda profile: profile.id, params, call.services.store.log.head)


@method(methods.PROFILE_GET)
async def get(call: Call, params: ProfileRef) -> Profile:
    return _describe(call.services.catalog, params.name)


@method(methods.PROFILE_SAVE)
async def save(call: Call, params: ProfileSave) -> Profile:
    services = call.services
    for name in params.skills or ():
        services.skills.folder_holding(name, None)
    changes = {
        key: value for key, value in msgspec.to_builtins(params).items() if value is not None
    }
    name = changes.pop("name")
    services.store.journal.profile(name, services.catalog.save(name, changes))
    return _describe(services.catalog, name)


@method(methods.PROFILE_DELETE)
async def delete(call: Call, params: ProfileRef) -> Empty:
    call.services.catalog.forget(params.name)
    call.services.store.journal.profile(params.name, None)
    return Empty()


def _describe(catalog: Catalog, name: str) -> Profile:
    profile = catalog.profile(name)
    facts: dict[str, object] = {"id": name, "name": name, "backend": profile.backend.name}
    facts |= {"default": name == catalog.default(), "editable": catalog.editable(name)}
    facts["memory_limit"] = profile.rules.memory_bytes
    return msgspec.convert(msgspec.to_builtins(profile.rules) | facts, Profile)

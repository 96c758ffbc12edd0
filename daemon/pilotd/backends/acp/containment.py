"""What a contained agent gets beyond a command: its own variables, and its model's hosts."""

from dataclasses import replace

from pilotd.backends.interface import SessionSpec
from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers
from pilotd.backends.presets.session_setup import SessionFacts
from pilotd.config import AgentConfig
from pilotd.hosts import Address
from pilotd.processes.environment import only
from pilotd.processes.launch import Containment
from pilotd.proxy.gate import AgentHosts


def with_agents_needs(
    spec: SessionSpec, config: AgentConfig, preset: Preset | None, facts: SessionFacts
) -> Containment:
    """Blocks."""
    assert spec.confinement and spec.confinement.containment
    containment = spec.confinement.containment
    settings = preset.settings_paths(config.env) if preset else []
    providers = preset.providers(facts, settings[0]) if preset else Providers()
    variables = [*(config.key_variables or ()), *providers.named_variables()]
    variables += [*preset.variables, *preset.key_variables] if preset else []
    servers = spec.mcp_servers.values()
    urls = (Address.of_url(server.url) for server in servers if server.url)
    hosts = AgentHosts(
        configured=(
            *providers.addresses(only(variables, facts.env) | config.env),
            *filter(None, urls),
        ),
        usual=(*providers.hosts, *(preset.hosts if preset else ())),
        unneeded=preset.unneeded_hosts if preset else (),
        tools=Address.of_url(spec.tools.http.url or "") if spec.tools else None,
    )
    return replace(
        containment,
        passed=(*containment.passed, *variables),
        programs=tuple(word for server in servers for word in server.command or ()),
        agent=hosts,
        settings=tuple(settings),
    )

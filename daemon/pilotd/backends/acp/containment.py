"""What a contained agent gets beyond a command: its own variables, and its model's hosts."""

import os
from dataclasses import replace

from pilotd.backends.interface import SessionSpec
from pilotd.backends.presets.preset import Preset
from pilotd.backends.presets.providers import Providers
from pilotd.backends.presets.session_setup import SessionFacts
from pilotd.config import AgentConfig
from pilotd.hosts import Address
from pilotd.processes.environment import only
from pilotd.processes.launch import Containment
from pilotd.processes.view import is_within
from pilotd.proxy.gate import AgentHosts


def with_agents_needs(
    spec: SessionSpec, config: AgentConfig, preset: Preset | None, facts: SessionFacts
) -> Containment:
    """Blocks."""
    assert spec.confinement and spec.confinement.containment
    containment = spec.confinement.containment
    settings = preset.settings_paths(facts.env) if preset else []
    providers = preset.providers(facts, settings[0]) if preset else Providers()
    variables = [*(config.key_variables or ()), *providers.named_variables()]
    variables += [*preset.variables, *preset.key_variables] if preset else []
    # In a pod, a step could write any address into the agent's files, even the daemon's loopback.
    trusted = providers
    if preset and spec.placement.in_pods:
        trusted = preset.providers(replace(facts, reads_files=False), settings[0])
    servers = spec.mcp_servers.values()
    urls = (Address.of_url(server.url) for server in servers if server.url)
    hosts = AgentHosts(
        configured=(
            *trusted.addresses(only(variables, facts.env) | config.env),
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


def hidden_links(facts: SessionFacts, containment: Containment) -> list[str]:
    """Warnings of the agent's own files that lead into the hidden home folder. Blocks.

    They are not followed unasked, since the agent could have made such a link to a key.
    """
    if not facts.state:
        return []
    resolve, home = facts.paths.resolve, facts.paths.expand_user("~")
    shown = [resolve(path) for path in (facts.state, *containment.readable, *containment.settings)]
    targets = {
        name: resolve(os.path.join(facts.state, name))
        for name in facts.paths.glob("*", facts.state)
    }
    return [
        f"The agent works without {os.path.join(facts.state, name)}, which links into the hidden "
        f"home folder. To show it, add {target} to readable."
        for name, target in sorted(targets.items())
        if is_within(target, resolve(home)) and not any(is_within(target, path) for path in shown)
    ]

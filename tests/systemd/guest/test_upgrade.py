import pytest

from tests.systemd.guest.conftest import sh
from tests.systemd.guest.test_units import carried_out

pytestmark = pytest.mark.timeout(2400)


def upgrade_to(wheel):
    pip = "sudo /opt/released/bin/pip install -q --no-index --no-deps --force-reinstall"
    sh(f"{pip} /opt/wheel-{wheel}/*.whl")


def test_the_last_releases_unit_and_state_go_on_after_an_upgrade(idle_service):
    service = idle_service
    if service.system:
        upgrade_to("released")
    service.configure()
    service.install(environment="released")
    folder = service.project("old")
    with service.connect() as client:
        assert "plan.follow_up" not in client.client.hello().features
        steps = [{"id": "a", "title": "A", "command": "echo old > b"}]
        plan = client.call("plan.create", {"workspace": str(folder), "steps": steps})
        client.call("plan.approve", {"plan_id": plan["id"], "revision": 1})
        assert client.call("plan.wait", {"plan_id": plan["id"]})["changes"] == "pending"

    upgrade_to("pilotd")
    service.configure(defaults={"memory_limit": "500M"})
    sh(f"{service.systemctl} restart pilotd; {service.systemctl} reload pilotd")
    with service.connect() as client:
        client.plan.apply(plan["id"])
        assert (folder / "b").read_text() == "old\n"
        # The old unit delegates no cgroup.
        assert "service install" in "".join(carried_out(client, folder, {"command": ":"}).warnings)

    service.install(environment="released")
    with service.connect() as client:
        assert "memory_limit" not in "".join(carried_out(client, folder, {"command": ":"}).warnings)

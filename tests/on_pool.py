"""`--on-pool` runs the tests of plans with their steps on a pool. These parts of ids say which."""

FOLDER = "tests/daemon/plans/"
LEFT_OUT = ()


def suits_pool(item):
    has_daemon = {"daemon", "idle_daemon"} & {*item.fixturenames}
    return has_daemon and FOLDER in item.nodeid and not any(p in item.nodeid for p in LEFT_OUT)

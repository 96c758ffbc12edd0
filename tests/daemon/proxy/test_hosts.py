import pytest

from pilotd.hosts import Address, parse_entry


@pytest.mark.parametrize(
    ("entry", "matched", "others"),
    [
        ("a.test", "a.test:443 A.Test.:80", "b.a.test:443 xa.test:443 a.test.b:443"),
        ("*.a.test", "b.a.test:443 c.b.a.test:1", "a.test:443 ba.test:443"),
        ("a.test:8443", "a.test:8443", "a.test:443"),
        ("localhost:80", "127.0.0.1:80 [::1]:80 0x7f.1:80", "127.0.0.2:80 localhost:81"),
        ("10.0.0.1", "10.0.0.1:1 167772161:1 [::ffff:10.0.0.1]:1", "10.0.0.10:1"),
    ],
)
def test_what_an_entry_matches(entry, matched, others):
    found = [
        text for text in f"{matched} {others}".split() if Address.parse(text).entry_in([entry])
    ]
    assert found == matched.split()


def test_what_is_no_entry():
    texts = [
        "",
        "*",
        "*.",
        "a.*",
        "https://a.test",
        "a.test/",
        "a.test:0",
        "a b",
        "*.1.1",
        "é.test",
    ]
    assert [text for text in texts if parse_entry(text)] == []


def test_which_addresses_are_private():
    private = (
        "localhost a.localhost 0 127.1 10.1.1.1 100.64.0.1 169.254.0.1 224.0.0.1 [::] [fd00::1]"
    )
    private += " [fe80::1] [::ffff:192.168.0.1] [64:ff9b::a00:1] [2002:a00:1::]"
    public = "a.test 93.184.216.34 [2606:2800::1] [64:ff9b::5db8:d822]"
    hosts = f"{private} {public}".split()
    assert [host for host in hosts if Address.parse(host, 80).is_private] == private.split()

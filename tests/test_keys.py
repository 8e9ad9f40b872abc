"""Keys, TLS and redirects."""

import json
import ssl

import trustme

from support.database import answer, cli, raises
from support.model_server import ModelServer, Raw

KEY = "sk-MARKED/4f9a7c"


def set_key(db, key, role="admin"):
    return cli("key", "set", "scripted", "-d", db.cluster.url(db.name, role), input=key)


def test_a_key_is_in_no_log_error_view_response_or_dump(private_shop, model):
    db = private_shop
    db.cluster.configure(log_statement="all", log_parameter_max_length_on_error=-1)
    db.postgres.do("SELECT pg_reload_conf()")
    assert set_key(db, f"{KEY}\r\n").returncode == 0
    db.alice.do("SET client_min_messages = debug5")
    with ModelServer() as elsewhere:
        model.will(
            Raw({"error": {"message": f"Incorrect API key: {KEY}"}}, 401),
            Raw(json.dumps({"error": KEY}).replace("/", "\\/").encode(), 401),
            Raw(f"<p>{KEY}</p>".encode(), 403),
            Raw(b"", 307, {"Location": f"{elsewhere.url}/chat/completions"}),
            f"Your key is {KEY}.",
        )
        outcomes = [db.alice.run("shop.analyst", function="try_data_agent_run") for _ in range(5)]
        assert elsewhere.requests == []
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert "Incorrect API key: [key]" in outcomes[0]["message"]
    assert "Redirects are not followed" in outcomes[3]["hint"]
    assert "key_pad" in db.cluster.log.read_text(), "statements were being logged"
    dump = db.cluster.run("pg_dumpall", "-d", db.url).stdout
    for text in (json.dumps(outcomes), "".join(db.alice.notices), db.cluster.log.read_text(), dump):
        assert "MARKED" not in text
        assert KEY.encode().hex() not in text
    assert db.admin.column("SELECT changed_by FROM dba_ai_agent_changes WHERE action = 'set key'") == ["admin"]


def test_a_key_rotates_at_once_and_stays_with_its_endpoint(shop, model):
    def sent():
        shop.alice.run("shop.analyst")
        return model.headers[-1]["Authorization"]

    def move(url, **more):
        shop.admin.create("model", "scripted", {"base_url": url, "default": True, **more}, replace=True)

    model.otherwise = "fine"
    assert sent() is None
    for key in ("first-key", "second-key"):
        set_key(shop, key)
        assert sent() == f"Bearer {key}"
    move(model.url, timeout=5)
    with shop.admin.connection.transaction(force_rollback=True):
        move(model.url + "/other")
    assert sent() == "Bearer second-key"
    for url in (model.url + "/other", model.url):
        move(url)
        assert sent() is None

    assert "only administrators" in set_key(shop, "mine", "owner").stderr
    assert "one line of ASCII" in set_key(shop, "a\r\nX-Injected: 1").stderr
    for url in ("file:///etc/passwd", "localhost:11434", "https://user:secret@localhost/v1"):
        with raises("22023", "base_url"):
            move(url)
    shop.postgres.create("model", "scripted", {"base_url": model.url, "default": True, "api_key_env": "HOME"}, True)
    assert sent() == f"Bearer {shop.cluster.folder}"  # The server's HOME.


def test_certificates_are_verified(shop):
    authority = trustme.CA()
    bundle = shop.cluster.folder / f"{shop.name}.pem"
    authority.cert_pem.write_to_path(bundle)
    for host, ca_file, trusted in [
        ("127.0.0.1", None, False),
        ("other.test", bundle, False),
        ("127.0.0.1", bundle, True),
    ]:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(host).configure_cert(tls)
        with ModelServer(tls) as server:
            server.otherwise = "private"
            spec = {"base_url": server.url, "default": True, "ca_file": ca_file and str(ca_file)}
            shop.postgres.create("model", "scripted", spec, replace=True)
            if trusted:
                assert answer(shop.alice.run("shop.analyst")) == "private"
            else:
                with raises("DA001", "certificate"):
                    shop.alice.run("shop.analyst")
                assert server.requests == []

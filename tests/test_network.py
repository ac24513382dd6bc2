import ssl

import pytest
import trustme
from aiohttp import web

import flipwise
from flipwise import Connection
from tests.conftest import cli
from tests.simulated import right

KEY = "sk-for-one-host-only"


def test_a_redirect_to_another_origin_never_carries_the_key(serve, questions):
    other = serve(right)
    target = f"http://localhost:{other.port}/v1/chat/completions"
    server = serve(lambda ask: web.Response(status=307, headers={"Location": target}), key=KEY)
    assert flipwise.run(questions(2), Connection(server.url, api_key=KEY)).correct == 2
    assert all(KEY not in str(ask.request.headers) for ask in other.asks)


def test_proxy_variables_are_obeyed(serve, questions, monkeypatch):
    """The fake server takes a proxy's absolute URLs too, so it can stand in for one."""
    proxy, server = serve(right), serve(right)
    monkeypatch.setenv("http_proxy", proxy.url)
    for exempt, counts in (("", (1, 0)), ("127.0.0.1", (1, 1))):
        monkeypatch.setenv("no_proxy", exempt)
        monkeypatch.delenv("NO_PROXY", raising=False)
        flipwise.run(questions(1), server.url)
        assert (len(proxy.asks), len(server.asks)) == counts


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_certificate_is_trusted_only_when_named(serve, questions, monkeypatch, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    command = ["run", questions(1), "--engine", serve(right, tls=context).url]
    refusal = " ".join(cli(*command, code=4).stderr.split())
    assert "certificate verify failed" in refusal and "set SSL_CERT_FILE" in refusal
    monkeypatch.setenv(variable, "ca.pem")
    cli(*command)

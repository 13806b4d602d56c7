"""What stands between a hosted page and its users: an HTTPS proxy, and the hub's sign-in."""

import subprocess
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import uvicorn
from joserfc import jwt
from joserfc.jwk import RSAKey
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, RedirectResponse, StreamingResponse
from starlette.routing import Route

CLIENT = "this-space"


@contextmanager
def listening(routes, **options):
    """Yields its host and port."""
    config = uvicorn.Config(
        Starlette(routes=routes),
        "127.0.0.1",
        0,
        log_level="critical",
        timeout_graceful_shutdown=1,
        **options,
    )
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run)).start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.02)
        yield f"127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def https_proxy(address, folder):
    """It ends TLS, and passes each request on with the headers that nginx is usually given."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=127.0.0.1",
        "-days",
        "1",
    ]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    transport = httpx.AsyncHTTPTransport()

    async def forward(request):
        added = {
            "x-forwarded-for": request.client.host,
            "x-forwarded-host": request.headers["host"],
            "x-forwarded-proto": "https",
        }
        url = httpx.URL(address).copy_with(
            path=request.url.path, query=request.url.query.encode() or None
        )
        headers, body = [*request.headers.items(), *added.items()], await request.body()
        answer = await transport.handle_async_request(
            httpx.Request(request.method, url, headers=headers, content=body)
        )
        response = StreamingResponse(
            answer.aiter_raw(), answer.status_code, background=BackgroundTask(answer.aclose)
        )
        response.raw_headers = [
            (k.lower(), v) for k, v in answer.headers.raw if k.lower() != b"transfer-encoding"
        ]
        return response

    routes = [Route("/{path:path}", forward, methods=["GET", "POST"])]
    return listening(
        routes, ssl_keyfile=key, ssl_certfile=certificate, server_header=False, date_header=False
    )


def openid_provider(users):
    """Each sign-in is that of the next of these users."""
    key, users, nonces = RSAKey.generate_key(2048, {"kid": "only"}), iter(users), []

    def issuer(request):
        return str(request.base_url).rstrip("/")

    def configuration(request):
        own = issuer(request)
        endpoints = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "jwks_uri": "keys",
        }
        return JSONResponse(
            {"issuer": own} | {name: f"{own}/{path}" for name, path in endpoints.items()}
        )

    def authorize(request):
        asked = request.query_params
        nonces.append(asked["nonce"])
        return RedirectResponse(
            f"{asked['redirect_uri']}&{urlencode({'code': 'a', 'state': asked['state']})}"
        )

    def token(request):
        now, user = int(time.time()), next(users)
        claims = {
            "iss": issuer(request),
            "aud": CLIENT,
            "iat": now,
            "exp": now + 600,
            "nonce": nonces[-1],
        }
        claims |= {
            "sub": user,
            "name": user,
            "preferred_username": user,
            "profile": "",
            "picture": "",
        }
        identity = jwt.encode({"alg": "RS256", "kid": "only"}, claims, key)
        granted = {
            "access_token": "a",
            "token_type": "bearer",
            "expires_in": 600,
            "scope": "openid",
        }
        return JSONResponse(granted | {"id_token": identity})

    return listening(
        [
            Route("/.well-known/openid-configuration", configuration),
            Route("/authorize", authorize),
            Route("/token", token, methods=["POST"]),
            Route("/keys", lambda request: JSONResponse({"keys": [key.as_dict(private=False)]})),
        ]
    )

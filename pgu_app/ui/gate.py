"""Who a request comes from, and whether it may come in at all."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from secrets import compare_digest, token_urlsafe
from urllib.parse import parse_qs, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pgu_app.runs.history import OWNER, Viewer
from pgu_app.ui.gradio_internals import API, FOR_VISITORS, UPLOAD, forget_hub_user, hub_user

LOOPBACK = ("127.0.0.1", "localhost", "::1")
LARGEST_UPLOAD = "12gb"
LARGEST_MESSAGE = 10**6
"""Bytes of any request but an upload."""


@dataclass(frozen=True)
class Access:
    """On loopback everyone is the owner. Anywhere else they are a visitor until they sign in."""

    shared: bool
    keys: Path
    """Off a Space: a name and its key on each line."""

    @classmethod
    def of(cls, host: str | None, data: Path) -> Access:
        host = host or os.environ.get("GRADIO_SERVER_NAME", LOOPBACK[0])
        flags = (os.environ.get(name, "").lower() for name in ("PGU_SHARED", "GRADIO_SHARE"))
        shared = on_a_space() or host.strip("[]") not in LOOPBACK or bool({"1", "true"} & {*flags})
        access = cls(shared, data / "keys.txt")
        if shared and not on_a_space():
            data.mkdir(parents=True, exist_ok=True)
            access.keys.touch(0o600)
            if not access.keys.stat().st_size:
                access.keys.write_text(f"owner {token_urlsafe(24)}\n", encoding="utf-8")
            print(f"Others can reach this page. Sign in with your key from {access.keys}.")
        return access

    def holder(self, key: str) -> str | None:
        if on_a_space() or not key or not self.keys.exists():
            return None
        lines = (line.split() for line in self.keys.read_text(encoding="utf-8-sig").splitlines())
        known = ((" ".join(line[:-1]), line[-1]) for line in lines if len(line) > 1)
        return next(
            (name for name, own in known if compare_digest(own.encode(), key.encode())), None
        )

    def viewer(self, request: HTTPConnection, visitor: str) -> Viewer:
        if not self.shared:
            return OWNER
        if name := self.holder(request.cookies.get("pgu-key", "")):
            return Viewer(name, True, name)
        account = hub_user(request.scope.get("session", {})) or ""
        if account and _is_named(account):
            return Viewer(account, True, account)
        return Viewer(hashlib.sha256(visitor.encode()).hexdigest(), False, account)

    async def sign_in(self, request: Request) -> Response:
        key = parse_qs((await request.body()).decode(errors="replace")).get("key", [""])[0].strip()
        if not self.holder(key):
            return PlainTextResponse("That key is not known. Go back and try again.", 403)
        response = RedirectResponse("../", 303)
        response.set_cookie(
            "pgu-key", key, httponly=True, samesite="strict", secure=_secure(request)
        )
        return response


async def sign_out(request: Request) -> Response:
    forget_hub_user(request.scope.get("session", {}))
    response = RedirectResponse("../", 303)
    response.delete_cookie("pgu-key", httponly=True, samesite="strict", secure=_secure(request))
    return response


def on_a_space() -> bool:
    return bool(os.environ.get("SPACE_ID"))


def _secure(request: HTTPConnection) -> bool:
    return request.headers.get("x-forwarded-proto", request.url.scheme) == "https"


def _is_named(account: str) -> bool:
    named = f"{os.environ.get('SPACE_AUTHOR_NAME', '')},{os.environ.get('PGU_USERS', '')}"
    return account.casefold() in named.casefold().replace(",", " ").split()


def _refusal(request: HTTPConnection, access: Access, viewer: Viewer) -> Response | None:
    headers, path = request.headers, request.url.path
    hosts = {headers.get("host"), headers.get("x-forwarded-host")}
    # A page can point its own name at this machine, and a proxy can hide who is asking.
    if not access.shared and (request.url.hostname not in LOOPBACK or "x-forwarded-for" in headers):
        return PlainTextResponse("This page serves only its own machine. Set PGU_SHARED=1.", 403)
    if "origin" in headers and urlsplit(headers["origin"]).netloc not in hosts:
        return PlainTextResponse("Another web page cannot use this one.", 403)
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if foreign and (API in path or "/pgu/" in path):
        return PlainTextResponse("Another web page cannot use this one.", 403)
    _, in_api, route = path.partition(API)
    if not viewer.trusted and in_api and not route.startswith(FOR_VISITORS):
        return PlainTextResponse("Sign in to send or fetch files.", 403)
    return None


@dataclass
class Gate:
    """Middleware. Each handler still checks the viewer that it leaves in the request's state."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request, received = HTTPConnection(scope), 0
        visitor = request.cookies.get("pgu-visitor") or token_urlsafe(24)
        request.state.viewer = viewer = self.access.viewer(request, visitor)

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > LARGEST_MESSAGE and not request.url.path.endswith(UPLOAD):
                raise HTTPException(413, f"A request may have {LARGEST_MESSAGE:,} bytes.")
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                frames = "'self' https://huggingface.co" if on_a_space() else "'self'"
                headers.append("content-security-policy", f"frame-ancestors {frames}")
                if not viewer.trusted and "pgu-visitor" not in request.cookies:
                    # A Space is shown inside the hub's own page.
                    site = "None; Secure; Partitioned" if _secure(request) else "Lax"
                    cookie = f"pgu-visitor={visitor}; Path=/; HttpOnly; SameSite={site}"
                    headers.append("set-cookie", cookie)
            await send(message)

        return await (_refusal(request, self.access, viewer) or self.app)(scope, bounded, marked)

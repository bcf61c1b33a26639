"""Who may connect: host names, origins and the token."""

import ipaddress
import secrets
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lipwise.configs.settings import ServerSettings
from lipwise.service.messages import Error, ServiceError
from lipwise.service.server import metrics
from lipwise.service.server.logs import log

_USUAL_PORTS = {"http": 80, "https": 443}


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        self._token = settings.token.get_secret_value().encode() if settings.token else b""
        self._hosts = [_name(host) or host for host in settings.allowed_hosts]
        self.origins = [origin.lower().rstrip("/") for origin in settings.allowed_origins]

    @property
    def token_required(self) -> bool:
        return bool(self._token)

    def accepts(self, headers: Headers, given: str | None = None) -> bool:
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        offered = [given or "", bearer.strip() if scheme.lower() == "bearer" else ""]
        return not self._token or any(
            secrets.compare_digest(token.encode(), self._token) for token in offered
        )

    def check_token(self, headers: Headers, given: str | None = None) -> None:
        if not self.accepts(headers, given):
            raise ServiceError("unauthorized", "the token is missing or wrong")

    def objection(self, headers: Headers) -> Error | None:
        # A page on another origin cannot set X-Forwarded-Host, and a rebound one fails on Host.
        hosts = headers.getlist("host") + headers.getlist("x-forwarded-host")
        if not all(map(self._knows, hosts)):
            return Error("bad_host", "add this host name to the setting allowed_hosts", True)
        origin = headers.get("origin", "").lower()
        allowed = not origin or origin in self.origins or "*" in self.origins
        if allowed or any(_same_site(origin, host) for host in hosts):
            return None
        return Error("bad_origin", "add this page's origin to the setting allowed_origins", True)

    def _knows(self, host: str) -> bool:
        """Only a name can be rebound, and a rebound page has no token."""
        name = _name(host)
        if name == "localhost" or (self._token and not self._hosts):
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return any(fnmatchcase(name, pattern) for pattern in self._hosts)
        return True


def _name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _same_site(origin: str, host: str) -> bool:
    try:
        page, server = urlsplit(origin), urlsplit(f"//{host}")
        usual = _USUAL_PORTS[page.scheme]
        return (page.hostname, page.port or usual) == (server.hostname, server.port or usual)
    except KeyError, ValueError:
        return False


class Gate:
    """Turns foreign pages and unknown host names away before any route sees them."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        # Probes name the server in ways of their own, and learn nothing.
        checked = scope["type"] != "lifespan" and scope["path"] != "/healthz"
        if checked and (error := self._access.objection(Headers(scope=scope))):
            metrics.ERRORS.labels(error.code).inc()
            log("refused", code=error.code, advice=error.message)
            body = {"type": "error", "code": error.code, "message": error.message, "fatal": True}
            app = JSONResponse(body, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send)

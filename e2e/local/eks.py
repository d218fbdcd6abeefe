"""Tokens in the format of EKS, and a webhook that makes an API server expire them as EKS does."""

import base64
import calendar
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

PREFIX = "k8s-aws-v1."
LIFETIME = 900
USER = "eks-admin"
# Starts the access key of a role session. The rest is the time at which the session, and its tokens, end.
SESSION_KEY = "ASIAENDSAT"
_DATE = "%Y%m%dT%H%M%SZ"


def eks_token(lifetime: float = LIFETIME, marker: str = "") -> str:
    """A new token of the usual size, backdated so that it expires in `lifetime` seconds.

    `marker` is planted in the presigned URL, which is as secret as the token.
    """
    date = time.strftime(_DATE, time.gmtime(time.time() + lifetime - LIFETIME))
    query = {
        "Action": "GetCallerIdentity",
        "Version": "2011-06-15",
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"EXAMPLEEXAMPLEEXAMPL/{date[:8]}/eu-west-1/sts/aws4_request",
        "X-Amz-Date": date,
        "X-Amz-Expires": "60",
        "X-Amz-Security-Token": marker + secrets.token_urlsafe(840),
        "X-Amz-SignedHeaders": "host;x-k8s-aws-id",
        "X-Amz-Signature": secrets.token_hex(32),
    }
    url = f"https://sts.eu-west-1.amazonaws.com/?{urlencode(query)}"
    return PREFIX + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")


def eks_expiry(token: str) -> float | None:
    """Read here and not by credhealer's own code, so that the server is an independent judge."""
    try:
        return calendar.timegm(time.strptime(_query(token)["X-Amz-Date"], _DATE)) + LIFETIME
    except (ValueError, KeyError):
        return None


def _query(token: str) -> dict[str, str]:
    if not token.startswith(PREFIX):
        return {}
    url = base64.urlsafe_b64decode(token.removeprefix(PREFIX) + "==").decode()
    return dict(parse_qsl(urlsplit(url).query))


class TokenWebhook:
    """Accepts any unexpired EKS-format token as an administrator. It checks no signature.

    The API server remembers a success for 10 s, so a token may work for that long after its end.
    """

    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.refused: set[str] = set()
        self.lifetimes: dict[str, float] = {}  # shorter ones, by the access key ID that signed the token
        self._ends: dict[str, float] = {}
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                review["status"] = webhook._judge(review.pop("spec")["token"])
                body = json.dumps(review).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256  # a whole fleet connects at once

            def handle_error(self, *_: object) -> None:
                """A killed API server resets its connections."""

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def allow(self, token: str, lifetime: float = LIFETIME) -> str:
        """Accepts a token of any format for that long; 0 revokes it."""
        self._ends[token] = time.time() + lifetime
        return token

    def end_of(self, token: str) -> float:
        """When it stops being accepted."""
        if token in self._ends:
            return self._ends[token]
        if not (expiry := eks_expiry(token)):
            return 0
        access_key = _query(token).get("X-Amz-Credential", "").partition("/")[0]
        if access_key.startswith(SESSION_KEY):
            return min(expiry, int(access_key.removeprefix(SESSION_KEY)))
        return expiry - LIFETIME + self.lifetimes.get(access_key, LIFETIME)

    def _judge(self, token: str) -> dict[str, object]:
        self.seen.add(token)
        if time.time() < self.end_of(token):
            return {"authenticated": True, "user": {"username": USER, "groups": ["system:masters"]}}
        self.refused.add(token)
        return {"authenticated": False}

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

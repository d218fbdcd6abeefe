"""The webhook's certificate: one that the user keeps in a folder, or else this replica's own.

Its own is signed by itself, and its key never leaves the process. The caBundle holds those of all replicas.
"""

import base64
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from credhealer.access import tls
from credhealer.errors import CannotRun
from credhealer.kube.client import STRATEGIC_PATCH, Api
from credhealer.kube.resources import WEBHOOK_CONFIGURATIONS, Manifest

_SUBJECT = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "credhealer")])
_BACKDATED = timedelta(days=1)  # for an API server whose clock is behind
# Nothing says which replicas are gone. One that is not, and is dropped, adds itself again.
_MOST_IN_BUNDLE = 32


class Provided:
    def __init__(self, folder: Path) -> None:
        self._folder, self._pair = folder, (b"", b"")
        self._context = self._load()

    async def current(self) -> ssl.SSLContext | None:
        return self._load()

    def _load(self) -> ssl.SSLContext:
        try:
            pair = (self._folder / "tls.crt").read_bytes(), (self._folder / "tls.key").read_bytes()
            if pair != self._pair or not all(pair):
                self._context, self._pair = tls.server_context(*pair), pair
        except OSError as error:
            cause = "they are not a pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise CannotRun(
                f"Cannot use tls.crt and tls.key in {self._folder} ({cause}): put a certificate and its "
                "unencrypted key there, as PEM, or leave out --webhook-cert-dir."
            ) from None
        return self._context


class _Issued(NamedTuple):
    certificate: x509.Certificate
    context: ssl.SSLContext
    hosts: frozenset[str]
    renew_at: datetime


class SelfSigned:
    def __init__(self, api: Api, configuration: str, lifetime: float) -> None:
        self._api, self._name, self._lifetime = api, configuration, timedelta(seconds=lifetime)
        self._issued: list[_Issued] = []  # the one that is served, and then the next

    async def current(self) -> ssl.SSLContext | None:
        """Returns the certificate to serve, and renews it. A new one is served only once the caBundle has
        it."""
        configuration = await self._api.get(WEBHOOK_CONFIGURATIONS, "", self._name)
        if not (configuration and configuration.get("webhooks")):
            raise CannotRun(
                f"There is no MutatingWebhookConfiguration {self._name}: install the chart with "
                "webhook.enabled=true, or leave out --webhook-listen."
            )
        hooks, now = configuration["webhooks"], datetime.now(UTC)
        hosts = frozenset(_host(hook["clientConfig"]) for hook in hooks)
        bundles = [_ours_in(hook["clientConfig"].get("caBundle", "")) for hook in hooks]
        if self._issued and all(self._issued[-1].certificate in bundle for bundle in bundles):
            self._issued = self._issued[-1:]
        if not self._issued or self._issued[-1].hosts != hosts or self._issued[-1].renew_at <= now:
            self._issued = [*self._issued[:1], _issue(hosts, now, self._lifetime)]
        own = [one.certificate for one in self._issued]
        if not all(certificate in bundle for certificate in own for bundle in bundles):
            others = [one for one in bundles[0] if one not in own and one.not_valid_after_utc > now]
            await self._publish(configuration, [*others, *own][-_MOST_IN_BUNDLE:])
        return self._issued[0].context

    async def _publish(self, configuration: Manifest, certificates: list[x509.Certificate]) -> None:
        pem = b"".join(one.public_bytes(serialization.Encoding.PEM) for one in certificates)
        client = {"caBundle": base64.b64encode(pem).decode()}
        patch = {
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": [{"name": one["name"], "clientConfig": client} for one in configuration["webhooks"]],
        }
        await self._api.patch(WEBHOOK_CONFIGURATIONS, "", self._name, patch, style=STRATEGIC_PATCH)


def _host(client: Manifest) -> str:
    if service := client.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return str(urlsplit(client["url"]).hostname)


def _ours_in(bundle: str) -> list[x509.Certificate]:
    try:
        found = x509.load_pem_x509_certificates(base64.b64decode(bundle))
        return [one for one in found if one.subject == _SUBJECT]
    except (ValueError, x509.InvalidVersion):
        return []


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(hosts: frozenset[str], now: datetime, lifetime: timedelta) -> _Issued:
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(
            _SUBJECT,
            _SUBJECT,
            key.public_key(),
            x509.random_serial_number(),
            now - _BACKDATED,
            now + lifetime,
        )
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, sorted(hosts))), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    context = tls.server_context(certificate.public_bytes(pem), secret)
    return _Issued(certificate, context, hosts, now + lifetime / 2)

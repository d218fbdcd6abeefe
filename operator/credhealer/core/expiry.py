"""Tells the kinds of bearer token apart, and reads when one was issued and expires. Nothing is verified."""

import binascii
import json
import math
import re
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from credhealer.core import names
from credhealer.core.account_tokens import AccountClaims, account_claims, schedule_of
from credhealer.core.api.times import bounded, seconds
from credhealer.core.facts import AuthType, Validity
from credhealer.core.token_mistakes import script_mistake, stray_ending
from credhealer.core.unstated_ends import BY_BOUND_OBJECT, UnstatedEnd, by_prefix

UNKNOWN = Validity()

_EKS_PREFIX = "k8s-aws-v1."
_EKS_LONGEST = 4096
# The authenticator allows this long after X-Amz-Date, whatever X-Amz-Expires says.
_EKS_LIFETIME = 15 * 60
_EKS_DATE = re.compile(r"[0-9]{8}T[0-9]{6}Z")
_EKS_PARAMETER = re.compile(
    r"&x-amz-(date|expires|signedheaders|signature)=([^&#]*)", re.IGNORECASE | re.ASCII
)
_EKS_SIGNATURE_LENGTH = 64
# How `{"alg"`, `{"typ"` and `{"kid"` begin in base64.
_JWT_HEADERS = ("eyJhbGci", "eyJ0eXAi", "eyJraWQi")
_SIGNATURE_BYTES = {
    **{"HS256": 32, "HS384": 48, "HS512": 64},
    **{"ES256": 64, "ES256K": 64, "ES384": 96, "ES512": 132, "EdDSA": 64},
}
_RSA = re.compile(r"[RP]S(256|384|512)")
_ENTRA_ISSUER = re.compile(r"https://(sts|login)\.(windows|microsoftonline|chinacloudapi)\.[a-z]+/")
_OKE_DATE = re.compile(r"[?&]date=([^&#]{1,100})")
_FROM_URL_SAFE = bytes.maketrans(b"-_+/=", b"+/!!!")
# How `{"` and `https://` begin in base64.
_JSON, _URL = ("eyJ", "eyA", "ewo", "ew0"), "aHR0cHM6Ly"
_CONTROLS = bytes([*range(32), 127])
_RENEW = "Have its producer write a new one."


class ReadToken(NamedTuple):
    auth_type: AuthType
    validity: Validity = UNKNOWN
    defect: str | None = None  # why no server will take it, and what to do
    not_before: float | None = None  # a JWT's `nbf`, which servers enforce
    claims: AccountClaims | None = None  # if it is a ServiceAccount's
    unstated_end: UnstatedEnd | None = None

    @property
    def account(self) -> str:
        """Its ServiceAccount's name, if it is an issued token or a grant's."""
        return self.claims.name if self.claims and names.OUR_ACCOUNT.fullmatch(self.claims.name) else ""

    @property
    def planned(self) -> Validity | None:
        """When we made it and mean to delete it, if it is a Secret-based token of ours."""
        schedule = self.claims and schedule_of(self.claims.secret)
        return schedule.validity if schedule else None


def read_token(token: str) -> ReadToken:
    # HTTP drops blanks at the end of a header.
    token = token.rstrip(" \t")
    word = token.strip()
    if word.startswith(_EKS_PREFIX):
        read = _eks(word)
    elif word.startswith(_JSON):
        read = _jwt(word)
    elif word.startswith(_URL):
        read = _oke(word)
    else:
        read = ReadToken(AuthType.OPAQUE_TOKEN, defect=_mistake(word), unstated_end=by_prefix(word))
    if not token or " " in token or not _is_printable(token):
        defect = (
            "The token has a space, a line break or a control character in it, so it cannot be sent. "
            "Store it on one line, without the word Bearer."
        )
        # Some masks, such as Terraform's, have a space in them, and their own remedy comes first.
        return read._replace(defect=script_mistake(word) or defect)
    return read


def _is_printable(token: str) -> bool:
    data = token.encode()
    return len(data.translate(None, _CONTROLS)) == len(data)


def _mistake(token: str) -> str | None:
    if len(token) > len("k8s-") and _EKS_PREFIX.startswith(token):
        return f"The EKS token is cut short, so EKS refuses it. {_RENEW}"
    return script_mistake(token)


def _unpadded(text: str) -> bytes | None:
    try:
        packed = text.encode().translate(_FROM_URL_SAFE)
        return binascii.a2b_base64(packed + b"=" * (-len(packed) % 4), strict_mode=True)
    except ValueError:
        return None


def _eks(token: str) -> ReadToken:
    def broken(cause: str, validity: Validity = UNKNOWN) -> ReadToken:
        return ReadToken(AuthType.EKS_TOKEN, validity, f"The EKS token {cause}, so EKS refuses it. {_RENEW}")

    if len(token) > _EKS_LONGEST:
        return broken(f"is longer than {_EKS_LONGEST:,} bytes")
    url = _unpadded(token[len(_EKS_PREFIX) :])
    if url is None or not url.startswith(b"https://"):
        return broken("is not an https URL in unpadded base64url")
    query = "&" + url.decode("latin-1").partition("?")[2]
    parameters = {name.lower(): value for name, value in _EKS_PARAMETER.findall(query)}
    date = parameters.get("date", "")
    start = seconds(date) if _EKS_DATE.fullmatch(date) else None
    if start is None:
        return broken("has no valid X-Amz-Date")
    validity = Validity(start, bounded(start + _EKS_LIFETIME))
    expires = parameters.get("expires", "")
    if not (expires.isascii() and expires.isdigit() and int(expires) <= _EKS_LIFETIME):
        return broken(f"has no X-Amz-Expires between 0 and {_EKS_LIFETIME}", validity)
    if "x-k8s-aws-id" not in parameters.get("signedheaders", "").lower().replace("%3b", ";").split(";"):
        return broken("does not sign the x-k8s-aws-id header", validity)
    # The AWS SDKs put the signature at the end, or just before the signed headers.
    if len(parameters.get("signature", "")) < _EKS_SIGNATURE_LENGTH:
        return broken("is cut short, or has no whole X-Amz-Signature", validity)
    return ReadToken(AuthType.EKS_TOKEN, validity)


def _json_object(part: str) -> dict[str, Any] | None:
    try:
        value = json.loads(_unpadded(part.rstrip("=")) or b"")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _claimed_time(claim: object) -> float | None:
    if isinstance(claim, bool) or not isinstance(claim, int | float):
        return None
    return None if isinstance(claim, float) and math.isnan(claim) else bounded(claim)


def _jwt(token: str) -> ReadToken:
    parts = token.split(".", 5)
    header = _json_object(parts[0])
    if header is None and len(parts) == 1 and token.startswith(_JWT_HEADERS):
        return ReadToken(AuthType.JWT, defect=f"The JWT is cut short. {_RENEW}")
    # An encrypted JWT has five parts, and only its audience can read its claims.
    if header is None or "alg" not in header or len(parts) > 3:
        return ReadToken(AuthType.OPAQUE_TOKEN)
    claims = _json_object(parts[1]) if len(parts) == 3 else None
    if claims is None:
        return ReadToken(AuthType.JWT, defect=f"The JWT is cut short, or its claims are not JSON. {_RENEW}")
    start, end = _claimed_time(claims.get("iat", claims.get("nbf"))), _claimed_time(claims.get("exp"))
    if end is None and claims.get("exp") is not None:
        return ReadToken(AuthType.JWT, defect=f"The JWT's exp claim is not a number. {_RENEW}")
    if start is not None and end is not None and start >= end:
        start = None
    is_cut_short = _is_cut_short(parts[2], str(header["alg"]))
    defect = f"The JWT's signature is cut short. {_RENEW}" if is_cut_short else None
    not_before, account = _claimed_time(claims.get("nbf")), account_claims(claims)
    bound = BY_BOUND_OBJECT.get(account.bound_to["kind"]) if account and account.bound_to else None
    return ReadToken(
        AuthType.JWT, Validity(start, end), stray_ending(parts[2]) or defect, not_before, account, bound
    )


def _is_cut_short(signature: str, algorithm: str) -> bool:
    """Returns whether the signature has a length that its algorithm does not produce."""
    size = len(signature.rstrip("=")) * 3 // 4
    if _RSA.fullmatch(algorithm):
        # It is as long as the key: 1,024 bits, or 2,048 and more in round steps.
        return size != 128 and (size < 256 or size % 32 != 0)
    return size < _SIGNATURE_BYTES.get(algorithm, 0)


def is_entra_token(token: str) -> bool:
    claims = _json_object(token.partition(".")[2].partition(".")[0]) if token.startswith(_JSON) else None
    return bool(claims and _ENTRA_ISSUER.match(str(claims.get("iss"))))


def _oke(token: str) -> ReadToken:
    """Reads an OKE token, which states when it was signed but not when it expires."""
    from email.utils import parsedate_to_datetime  # costs 2 MiB, which only an OKE fleet should pay

    date = _OKE_DATE.search((_unpadded(token.rstrip("=")) or b"").decode("latin-1"))
    if date is None:
        return ReadToken(AuthType.OPAQUE_TOKEN)
    written = unquote_plus(date[1])
    try:
        start = seconds(written) or seconds(parsedate_to_datetime(written).isoformat())
    except (ValueError, OverflowError):
        start = None
    return ReadToken(AuthType.OKE_TOKEN, Validity(start))


def auth_provider_validity(settings: dict[str, str]) -> Validity:
    """Returns the validity of the token that an auth-provider has cached in the kubeconfig."""
    for name in ("id-token", "access-token"):
        if (validity := read_token(settings.get(name, "")).validity).end is not None:
            return validity
    expires_on = settings.get("expires-on", "")
    if re.fullmatch(r"[0-9]{1,12}", expires_on):
        return Validity(None, bounded(int(expires_on)))
    return Validity(None, seconds(settings.get("expiry")))

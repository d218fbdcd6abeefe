"""The kinds of token, and their dates."""

import base64
from urllib.parse import urlencode

import pytest

from credhealer.core.api.times import LATEST
from credhealer.core.expiry import auth_provider_validity, read_token
from credhealer.core.facts import AuthType, Validity
from e2e.local.eks import eks_token
from tests.samples import MARKER, base64url, jwt, oke_token

NOON = 1_767_268_800.0  # 2026-01-01T12:00:00Z
PRESIGNED = {
    "Action": "GetCallerIdentity",
    "X-Amz-Date": "20260101T120000Z",
    "X-Amz-Expires": "60",
    "X-Amz-SignedHeaders": "host;x-k8s-aws-id",
    "X-Amz-Signature": MARKER.ljust(64, "0"),
}


def eks(parameters=PRESIGNED, **changes):
    changed = parameters | {f"X-Amz-{name}": value for name, value in changes.items()}
    query = urlencode({name: value for name, value in changed.items() if value is not None})
    return "k8s-aws-v1." + base64url(f"https://sts.amazonaws.com/?{query}")


READABLE = {
    "EKS lasts 15 minutes whatever it says": (eks(), AuthType.EKS_TOKEN, (NOON, NOON + 900)),
    "EKS that expires at 0": (eks(Expires="0"), AuthType.EKS_TOKEN, (NOON, NOON + 900)),
    "EKS in lower case": (
        eks({name.lower(): value for name, value in PRESIGNED.items()}),
        AuthType.EKS_TOKEN,
        (NOON, NOON + 900),
    ),
    "a JWT": (jwt(iat=NOON, exp=NOON + 3600), AuthType.JWT, (NOON, NOON + 3600)),
    "a JWT with only nbf": (jwt(nbf=NOON, exp=NOON + 60), AuthType.JWT, (NOON, NOON + 60)),
    "a legacy ServiceAccount token": (jwt(), AuthType.JWT, (None, None)),
    "a JWT that outlasts the calendar": (jwt(exp=10**400), AuthType.JWT, (None, LATEST)),
    "a JWT issued after its end": (jwt(iat=NOON + 1, exp=NOON), AuthType.JWT, (None, NOON)),
    "an encrypted JWT": (jwt(exp=NOON) + ".a.b", AuthType.OPAQUE_TOKEN, (None, None)),
    "OKE says only when it was signed": (oke_token(NOON), AuthType.OKE_TOKEN, (NOON, None)),
    "GKE": (f"ya29.c.{MARKER}", AuthType.OPAQUE_TOKEN, (None, None)),
    "ROSA": (f"sha256~{MARKER}", AuthType.OPAQUE_TOKEN, (None, None)),
    "Rancher": (f"kubeconfig-u-abcde:{MARKER}", AuthType.OPAQUE_TOKEN, (None, None)),
    "a blank at the end, which HTTP drops": (f"{MARKER} ", AuthType.OPAQUE_TOKEN, (None, None)),
}


@pytest.mark.parametrize("name", READABLE)
def test_a_token_gives_its_kind_and_only_the_dates_that_it_states(name):
    token, auth_type, validity = READABLE[name]
    assert read_token(token)[:3] == (auth_type, validity, None)


DEFECTIVE = {
    "EKS with padding": (eks() + "==", "unpadded base64url"),
    "EKS with no URL": ("k8s-aws-v1." + base64url(MARKER), "https URL"),
    "EKS too long": (eks(Signature="a" * 4000), "4,096"),
    "EKS with no date": (eks(Date=None), "X-Amz-Date"),
    "EKS with an impossible date": (eks(Date="20261301T120000Z"), "X-Amz-Date"),
    "EKS with no X-Amz-Expires": (eks(Expires=None), "X-Amz-Expires"),
    "EKS that asks for too long": (eks(Expires="901"), "X-Amz-Expires"),
    "EKS for no cluster": (eks(SignedHeaders="host"), "x-k8s-aws-id"),
    "a JWT cut short": (jwt(exp=NOON).rpartition(".")[0], "cut short"),
    "a JWT nested without end": (jwt().split(".")[0] + f".{base64url('[' * 50_000)}.x", "not JSON"),
    "a JWT with a date in words": (jwt(exp=MARKER), "exp claim"),
    "a line break": (f"{MARKER}\n", "line break"),
    "the scheme": (f"Bearer {MARKER}", "Bearer"),
    "kubectl's redaction": ("REDACTED", "--raw"),
    "a variable": ("${TOKEN}", "placeholder"),
    "a JWT copied from a Secret's data": (base64.b64encode(jwt().encode()).decode(), "still base64"),
}


@pytest.mark.parametrize("name", DEFECTIVE)
def test_a_token_that_no_server_takes_is_explained_and_not_quoted(name):
    token, words = DEFECTIVE[name]
    defect = read_token(token).defect
    assert words in defect
    assert MARKER not in defect


def signed(algorithm, size):
    header = base64url(f'{{"alg":"{algorithm}"}}')
    return f"{header}.{base64url('{}')}.{base64url('s' * size)}"


@pytest.mark.parametrize("token", [eks_token(), signed("ES256", 64), signed("HS512", 64)], ids=range(3))
def test_a_token_that_is_cut_anywhere_after_its_first_characters_is_defective(token):
    assert read_token(token).defect is None
    assert [length for length in range(8, len(token)) if not read_token(token[:length]).defect] == []


def test_an_rsa_signature_must_be_as_long_as_some_key():
    whole = [size for size in range(300) if not read_token(signed("RS256", size)).defect]
    assert whole == [128, 256, 288]


@pytest.mark.parametrize(
    ("settings", "end"),
    [
        ({"id-token": jwt(exp=NOON)}, NOON),
        ({"access-token": jwt(exp=NOON)}, NOON),
        ({"access-token": MARKER, "expires-on": str(int(NOON))}, NOON),
        ({"access-token": MARKER, "expiry": "2026-01-01T13:00:00+01:00"}, NOON),
        ({"expiry": "soon", "expires-on": "-1"}, None),
    ],
)
def test_an_auth_providers_expiry_comes_from_the_token_that_it_cached(settings, end):
    assert auth_provider_validity(settings) == Validity(None, end)

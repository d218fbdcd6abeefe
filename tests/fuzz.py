"""Feeds damaged input to a parser under a cap on memory: python -m tests.fuzz TARGET SEED ROUNDS.

It prints how often each verdict came up, and the CPU time of the slowest round. Any input that gives no
verdict ends it with a traceback.
"""

import base64
import contextlib
import json
import resource
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from random import Random

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from credhealer.agent.reading import read_secret
from credhealer.core.expiry import read_token
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import assess
from credhealer.core.kubeconfig import FILE_LIMITS, SECRET_LIMITS, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.link import link, token_file_form, unlink
from credhealer.core.models import credential_health
from credhealer.core.readers import reader_kinds
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.remedies import new_inspectors
from credhealer.remedies.inspector import judge
from e2e.local import manifests
from e2e.local.eks import PREFIX
from e2e.local.pki import key_pem
from tests import fleets, samples
from tests.command import found_in
from tests.generated import content, damaged, written
from tests.samples import LINK, base64url, exec_user, jwt, oke_token

# Nothing here is left to chance or to the clock, so that a seed gives the same run again.
NOW = 1_767_268_800
EKS_URL = b"https://sts.test/?X-Amz-Date=20260101T120000Z&X-Amz-Expires=60"
EKS_URL += b"&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Signature=" + b"0" * 64
EKS_TOKEN = PREFIX + base64url(EKS_URL.decode())
# The operator's whole allowance for a fleet of 10,000.
MEMORY = 160 * 1024 * 1024
_ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    10**400,
    "",
    "x",
    "\ud800",
    "9" * 5000,
    [],
    [None],
    [{}],
    {},
    {"": {}},
]
_REPEATED = [
    b"[",
    b"{",
    b"- ",
    b"? ",
    b"a: ",
    b"&a ",
    b"*a,",
    b"<<: ",
    b'"',
    b"\\",
    b"0",
    b"%TAG ",
    b"\n",
    b"@",
    b"#",
]


def fixed_pair():
    key, name = ec.derive_private_key(2**200, ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=admin")
    dates = [datetime(year, 1, 1, tzinfo=UTC) for year in (2025, 2027)]
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    certificate = draft.sign(ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)), None)
    return certificate.public_bytes(Encoding.PEM), key_pem(key)


PAIR = fixed_pair()


def kubeconfig(user=EKS_TOKEN):
    return samples.kubeconfig(user, ca=PAIR[0])


INSPECTORS = new_inspectors().values()


def verdict(subject: Subject) -> str:
    health = credential_health(subject, judge(INSPECTORS, subject, assess(subject, NOW, None)))
    assert len(json.dumps(health, ensure_ascii=False).encode()) < 20_000
    return health["status"]["conditions"][0]["reason"]


def spoilt(raw, random):
    roll = random.random()
    at = random.randrange(len(raw) + 1)
    if roll < 0.05:
        return raw[:at] + (random.choice(_REPEATED) * 100_000)[: SECRET_LIMITS.size - len(raw)] + raw[at:]
    if roll < 0.2:
        return raw[:at] + random.randbytes(random.randint(1, 4)) + raw[at + random.randint(0, 4) :]
    return damaged(raw, random)


def misshapen(value, random):
    """With one part replaced by a value of any type."""
    if not (isinstance(value, dict | list) and value) or random.random() < 0.15:
        return random.choice(_ODD_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = misshapen(value[key], random)
    return changed


def in_a_secret(raw):
    manifest = manifests.cluster_secret("fleet", "prod", raw, uid="1")
    inspection, read = inspect_secret(manifest)
    subject = Subject("fleet", "prod-kubeconfig", secret_facts(manifest), None, inspection)
    name = subject.inspection.credential and subject.inspection.credential.token_file_name
    assert read_secret(manifest)[:2] == ((name, read.token) if name else ("", ""))
    if read:
        assert parse(token_file_form(read, "./token-file"), FILE_LIMITS).cluster == read.cluster
        with contextlib.suppress(CannotEdit):
            linked = parse(link(read, LINK))
            assert linked.user == read.user | {"tokenFile": LINK}
            assert parse(unlink(linked)).config == parse(unlink(read)).config
    return verdict(subject)


def kubeconfigs(random):
    user = manifests.certificate_user(PAIR)
    seeds = [kubeconfig(user), kubeconfig(exec_user("kubelogin", "-l")), link(parse(kubeconfig()), LINK)]
    while True:
        yield in_a_secret(spoilt(written(content(random), random), random))
        yield in_a_secret(spoilt(random.choice(seeds), random))
        yield in_a_secret(json.dumps(misshapen(manifests.load(random.choice(seeds)), random)).encode())
        field = random.choice(list(user))
        begin, *body, end = base64.b64decode(user[field]).splitlines()
        der = bytearray(base64.b64decode(b"".join(body)))
        der[random.randrange(len(der))] = random.randrange(256)
        yield in_a_secret(
            kubeconfig(user | {field: manifests.encode(begin + b"\n" + base64.encodebytes(der) + end)})
        )


def tokens(random):
    oke = oke_token(NOW)
    oke_url = base64.urlsafe_b64decode(oke)
    while True:
        for token in (
            spoilt(random.choice([EKS_TOKEN, oke, jwt(exp=1)]).encode(), random).decode("latin-1"),
            PREFIX + base64url(spoilt(EKS_URL, random).decode("latin-1")),
            base64url(spoilt(oke_url, random).decode("latin-1")),
            jwt(
                **{
                    claim: random.choice([*_ODD_VALUES, float("nan"), float("inf")])
                    for claim in ("iat", "exp")
                }
            ),
        ):
            in_a_secret(kubeconfig(token))
            read = read_token(token)
            yield f"{read.auth_type}{' defective' * bool(read.defect)}"


def manifest_files(random):
    writer = {
        "manager": "m",
        "operation": "Apply",
        "time": "2026-01-01T00:00:00Z",
        "fieldsV1": {"f:data": {}},
    }
    metadata = {"managedFields": [writer], "ownerReferences": [{"kind": "K"}], "annotations": {"a": "b"}}
    secret = manifests.cluster_secret("fleet", "prod", kubeconfig(), **metadata)
    objects = [
        secret,
        manifests.cluster("fleet", "prod", "https://a.test"),
        secret | {"stringData": {"value": "x"}},
    ]
    listed = {"apiVersion": "v1", "kind": "List", "items": objects}
    while True:
        for raw in (spoilt(manifests.dump(listed), random), json.dumps(misshapen(listed, random)).encode()):
            yield from [verdict(each.subject) for each in found_in(raw)] or ["no row"]


def other_layouts(random):
    tls = {"caData": manifests.encode(PAIR[0]), "insecure": False, "certData": [1], "keyData": ""}
    config = {"bearerToken": EKS_TOKEN, "tlsClientConfig": tls, "execProviderConfig": {"env": {"a": "b"}}}
    spec = {
        "kubeConfig": {"secretRef": {"name": "s", "key": "k"}},
        "secretRef": {"namespace": "a", "name": "s"},
    }
    status = {"conditions": [{"type": "Ready", "status": "False", "message": "m"}]}
    while True:
        for text in (spoilt(json.dumps(config).encode(), random), json.dumps(misshapen(config, random))):
            yield verdict(found_in(manifests.dump(fleets.argo_cd("a", "s", text)))[0].subject)
        hub = {"kubeconfig": spoilt(kubeconfig({"tokenFile": "token"}), random), "token": EKS_TOKEN}
        yield verdict(
            found_in(manifests.dump(manifests.secret("a", "hub-kubeconfig-secret", hub)))[0].subject
        )
        kind, _ = random.choice(reader_kinds())
        naming = {
            "apiVersion": f"{kind.group}/v1",
            "kind": kind.name,
            "metadata": {"namespace": "a", "name": "o"},
        }
        objects = [
            misshapen(naming | {"spec": spec, "status": status}, random),
            manifests.secret("a", "s", hub),
        ]
        yield from (verdict(each.subject) for each in found_in(json.dumps(objects).encode()))


TARGETS = {
    "kubeconfigs": kubeconfigs,
    "tokens": tokens,
    "manifests": manifest_files,
    "layouts": other_layouts,
}


def run(verdicts, rounds):
    counts, slowest = Counter(), 0
    for _ in range(rounds):
        started = time.process_time()
        counts[next(verdicts)] += 1
        slowest = max(slowest, time.process_time() - started)
    return {"verdicts": counts, "slowest_ms": round(slowest * 1000)}


if __name__ == "__main__":
    target, seed, rounds = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    print(json.dumps(run(TARGETS[target](Random(int(seed))), int(rounds))))

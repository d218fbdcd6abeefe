"""A marker is planted in good and broken credentials, and looked for in all that comes out."""

import base64
import json

from e2e.chaos.proxy import watches
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.wait import wait_for
from tests import cases, samples
from tests.integration.rig import MIRROR
from tests.samples import MARKER


def disguises(text, layers=3):
    """The text, and what it looks like at any offset inside that many layers of base64."""
    forms = {text}
    for _ in range(layers):
        for form in forms.copy():
            for offset in range(3):
                for encode in (base64.b64encode, base64.urlsafe_b64encode):
                    encoded = encode(bytes(offset) + form.encode()).decode().rstrip("=")
                    forms.add(encoded[(0, 2, 3)[offset] : -1])
    return forms


FORMS = disguises(MARKER)


def leaks(output):
    return [form for form in FORMS if form in output]


def marked_values():
    good = samples.kubeconfig(eks_token(marker=MARKER))
    return [
        good,
        base64.b64encode(good),
        samples.kubeconfig({"username": "admin", "password": MARKER}),
        samples.kubeconfig(f"{MARKER}\nX-Injected: 1"),
        samples.kubeconfig({"token": [MARKER]}),
        samples.kubeconfig(samples.jwt(exp=MARKER)),
        samples.kubeconfig({"client-certificate-data": MARKER, "client-key-data": manifests.encode(MARKER)}),
        samples.kubeconfig("t", f"https://admin:{MARKER}@api.example.test/?token={MARKER}"),
        samples.kubeconfig("t", proxy_url=f"http://admin:{MARKER}@proxy.example.test"),
        f'users:\n- user: {{token: "{MARKER}'.encode(),
        f"token: *{MARKER}".encode(),
        f"token: !{MARKER} x".encode(),
        f"{MARKER}: 1\n{MARKER}: 2".encode(),
        b"\xff" + MARKER.encode(),
        MARKER.encode(),
    ]


def test_no_output_of_the_operator_the_agent_or_revert_holds_the_marker(site, proxy, token_dir):
    values = marked_values()
    assert [value for value in values if not leaks(manifests.encode(value))] == []
    for manifest in cases.objects_of(cases.cases(site.namespace, True), site.namespace):
        site.api.create(manifest)
    names = [site.secret(value, annotations={MIRROR: "true"}) for value in values]
    proxy.echo = f"{MARKER} {manifests.encode(values[0])}"
    agent = site.start(command="agent", account="agent", via=proxy, token_dir=token_dir)
    operator = site.start("--link-interval=0.1", via=proxy, token_dir=token_dir)
    site.becomes(names[0], "Reloadable", "Linked")
    wait_for(lambda: all(map(site.status, names)), "a verdict on each")
    wait_for(lambda: any(map(leaks, token_files(token_dir).values())), "the agent to hold a marked token")

    def refused(status, match, since):
        return any(match(sent) and sent.status == status for sent in proxy.requests[since:])

    def writes(request):
        return request.method != "GET" and "/secrets" in request.path

    for status in (400, 401, 403, 409, 500):
        with proxy.refusing(status, writes):
            since = len(proxy.requests)
            site.write(names[0], samples.kubeconfig(eks_token(marker=MARKER)))
            wait_for(lambda: refused(status, writes, since), "a refused write")  # noqa: B023
        wait_for(lambda: site.link(names[0]), "the link")
    with proxy.refusing(422, writes):
        site.write(names[0], samples.kubeconfig(eks_token(marker=MARKER)))
        wait_for(lambda: str(site.status(names[0])).count("answered 422") == 2, "both refusals in the status")
        outputs = {"status after refusals": json.dumps(site.status(names[0]))}
    with proxy.refusing(500, watches):
        proxy.cut(watches)
        wait_for(lambda: operator.http("/readyz")[0] == 503, "failed watches")
        wait_for(lambda: agent.metric("credhealer_agent_watch_losses_total"), "the agent's watch to fail")
        outputs["readyz"] = operator.http("/readyz")[1] + agent.http("/readyz")[1]
    site.becomes(names[0], "Reloadable", "Linked")

    for kind in ("CredentialHealth", "Event", "Lease"):
        outputs[kind] = json.dumps(site.api.items(kind, site.namespace))
    outputs["metadata"] = json.dumps([one["metadata"] for one in site.api.items("Secret", site.namespace)])
    for service in (operator, agent):
        outputs[f"{service.log_file.stem} metrics"] = service.http("/metrics")[1]
        service.stop()
        outputs[f"{service.log_file.stem} log"] = service.log
    reverted = site.revert("--log-level=debug")
    outputs["revert"] = reverted.stdout + reverted.stderr
    assert all(outputs.values())
    assert '"DEBUG"' in operator.log
    assert {source: leaks(text) for source, text in outputs.items() if leaks(text)} == {}

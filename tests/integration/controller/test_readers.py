"""Who reads a Secret, from agents' Leases and from Flux's objects."""

import os

from credhealer.remedies.token_file.usage import reads
from e2e.local import manifests
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from tests.integration.rig import agents_leases
from tests.integration.workloads import deployment, pod_of

WAKE = "reconcile.fluxcd.io/watch"


def readers_become(site, name, *expected):
    def found():
        return [(one["name"], one["via"], one["state"]) for one in site.status(name).get("readers", ())]

    wait_for(lambda: found() == list(expected), f"the readers {expected}")


def say(site, name, status, message):
    ready = {"type": "Ready", "status": status, "reason": "Any", "message": message}
    ready["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    site.patch("Kustomization", name, {"status": {"conditions": [ready]}}, "status")


def test_flux_objects_are_listed_and_their_mirror_wakes_them_only_while_they_wait(healing):
    site, prod = healing, healing.linked()
    name, mirror = prod.secret_name, f"{prod.secret_name}-mirror"

    def wakes(expected):
        def labels():
            return (site.find("Secret", mirror) or {"metadata": {"labels": {WAKE: ""}}})["metadata"]["labels"]

        wait_for(lambda: labels().get(WAKE) == expected, f"the label to be {expected}")

    site.api.create(manifests.flux_object(site.namespace, "apps", mirror))
    readers_become(site, name, ("apps", "Mirror", "Unknown"))
    wakes("Enabled")
    say(site, "apps", "True", "Applied")
    readers_become(site, name, ("apps", "Mirror", "Ready"))
    wakes(None)

    site.settle()
    writes = site.writes(name) + site.writes(mirror)
    say(site, "apps", "Unknown", "Reconciliation in progress")
    say(site, "apps", "True", "Applied again")
    say(site, "apps", "False", "unable to read KubeConfig secret")
    readers_become(site, name, ("apps", "Mirror", "Failing"))
    wakes("Enabled")
    site.settle()
    assert len(site.writes(name) + site.writes(mirror)) == len(writes) + 2

    site.api.create(manifests.flux_object(site.namespace, "direct", name))
    site.delete("Kustomization", "apps")
    readers_become(site, name, ("direct", "Secret", "Unknown"))
    assert WAKE not in prod.secret()["metadata"]["labels"]


def test_a_wake_label_of_the_users_own_stays_on_the_mirror(healing):
    prod = healing.linked(annotations={"credhealer.io/mirror": "true"})
    mirror = f"{prod.secret_name}-mirror"
    prod.wait_for_condition("Mirrored", "Current")
    healing.patch("Secret", mirror, {"metadata": {"labels": {WAKE: "Enabled"}}})
    healing.settle()
    healing.api.create(manifests.flux_object(healing.namespace, "apps", mirror))
    readers_become(healing, prod.secret_name, ("apps", "Mirror", "Unknown"))
    say(healing, "apps", "True", "Applied")
    readers_become(healing, prod.secret_name, ("apps", "Mirror", "Ready"))
    token = prod.rotate()
    wait_for(lambda: healing.value(mirror, "token-file").decode() == token, "the new token")
    assert healing.get("Secret", mirror)["metadata"]["labels"][WAKE] == "Enabled"


def test_an_agent_that_goes_blind_is_never_taken_for_one_that_sees_no_reads(site):
    site.lease(reads=reads.encode(200, []))
    site.start()
    prod = site.linked()
    name, file = prod.secret_name, reads.digest(os.path.basename(prod.link()))
    site.lease(reads=reads.encode(200, [(file, 1, 50)]))
    site.becomes(name, "InUse", "Reloading")
    site.settle()
    writes = site.writes(name)

    site.lease(reads="")
    site.becomes(name, "InUse", "NotObserved")
    site.settle()
    assert len(site.writes(name)) == len(writes) + 1


def test_reads_that_can_no_longer_be_heard_of_are_not_observed(site, proxy):
    site.lease(reads=reads.encode(200, []))
    site.start(via=proxy)
    prod = site.linked()
    site.lease(reads=reads.encode(200, [(reads.digest(os.path.basename(prod.link())), 1, 50)]))
    site.becomes(prod.secret_name, "InUse", "Reloading")

    with proxy.refusing(503, agents_leases):
        proxy.cut(agents_leases)
        limit = 2 * reads.LONGEST_GAP
        wait_for_condition(site.api, site.namespace, prod.secret_name, "InUse", "NotObserved", limit)
    assert prod.link()


def test_reads_cost_no_write_and_a_recreated_secret_says_that_a_reconnect_is_coming(site):
    capi = site.api.create(deployment(site.namespace, "capi-controller-manager"))
    pod = site.api.create(pod_of(capi, "leader"))
    site.lease(pod=pod, reads=reads.encode(200, []))
    site.start(f"--consumer={site.namespace}/capi-controller-manager")
    prod = site.linked()
    name, file = prod.secret_name, reads.digest(os.path.basename(prod.link()))
    readers_become(site, name, ("capi-controller-manager", "Link", "AwaitingReconnect"))

    site.lease(pod=pod, reads=reads.encode(200, [(file, 1, 50)]))
    readers_become(site, name, ("capi-controller-manager", "Link", "Reloading"))
    writes = site.writes(name)
    for silence in range(20):
        site.lease(pod=pod, reads=reads.encode(200, [(file, silence, 100 + silence)]))
    site.settle()
    assert (site.writes(name), site.events(name)) == (writes, [])

    site.delete("Secret", name)
    prod.create(cluster=False)
    assert " by 20" in site.becomes(name, "InUse", "AwaitingReconnect")["message"]
    wait_for(lambda: ("Warning", "SecretRecreated") in site.events(name), "the Event")

"""Observe mode, and two installs that serve one namespace."""

from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import INSTALL, LINK, MIRROR, TOKEN_DIR
from tests.integration.workloads import IMAGE, deployment


def owner(site, name):
    return site.get("CredentialHealth", name)["metadata"]["annotations"][INSTALL].partition("/")[2]


def test_an_observer_writes_only_status_and_yields_to_an_install_that_heals(site):
    site.lease()
    site.api.create(deployment(site.namespace, "consumer"))
    wiring = (f"--consumer={site.namespace}/consumer", f"--agent-image={IMAGE}")
    observer = site.start("--install-name=observer", *wiring, env={"CREDHEALER_MODE": "observe"})
    prod = site.provider(annotations={MIRROR: "true"})
    stray = site.secret(
        samples.kubeconfig({"token": "t", "tokenFile": samples.LINK}), annotations={LINK: "never"}
    )
    prod.wait_for_condition("Reloadable", "ObserveOnly")
    prod.wait_for_condition("Mirrored", "ObserveOnly")
    site.becomes(stray, "Reloadable", "OptedOut")
    prod.rotate()
    site.counts(prod.secret_name, 1)

    site.start(account="healer")
    health = prod.wait_for_condition("Reloadable", "Linked")
    assert (owner(site, prod.secret_name), health["status"]["tokenRotations"]) == ("credhealer", 1)
    wait_for(lambda: observer.samples(secret=prod.secret_name) == [], "the observer to let go")
    assert {write.split()[1] for write in site.writes()} == {
        "credentialhealths",
        "credentialhealths/status",
        "events",
    }


def test_a_second_install_leaves_a_credential_alone_until_the_first_is_gone(site):
    site.lease()
    site.lease("second-agent", folder="/second")
    first = site.start("--install-name=first")
    prod = site.linked()
    flags, settings = ["--install-name=second"], {"account": "second", "token_dir": "/second"}
    second = site.start(*flags, **settings)
    wait_for(lambda: second.metric("credhealer_leader") and second.metric("credhealer_queue_depth") == 0)
    for count in (1, 2):
        prod.rotate()
        site.counts(prod.secret_name, count)
        assert prod.link().startswith(TOKEN_DIR)
    assert (site.writes(account="second"), second.samples(secret=prod.secret_name)) == ([], [])

    assert (first.stop(), second.stop()) == (0, 0)
    site.delete("Lease", "first-leader")
    site.start(*flags, **settings)
    wait_for(lambda: owner(site, prod.secret_name) == "second", "the second to take over")
    assert prod.link().startswith("/second/")
    assert site.status(prod.secret_name)["tokenRotations"] == 2

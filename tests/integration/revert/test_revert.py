"""`credhealer revert` leaves Secrets and Deployments as their owners wrote them."""

from e2e.local import manifests
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import INSTALL, MIRROR
from tests.integration.workloads import AGENT, IMAGE, container, deployment, pod


def linked_value(link=samples.LINK):
    return samples.kubeconfig({"token": "t", "tokenFile": link})


def test_a_dry_run_only_tells_and_a_forced_one_restores_everything_and_names_mirror_readers(site):
    site.lease()
    pull_secrets = [{"name": "their-own"}]
    specs = {
        name: site.api.create(deployment(site.namespace, name, imagePullSecrets=pull_secrets))["spec"]
        for name in ("plain", "restored")
    }
    flags = [f"--consumer={site.namespace}/{name}" for name in specs]
    operator = site.start(*flags, f"--agent-image={IMAGE}", "--agent-pull-secret=ours")
    providers = [site.linked(annotations={MIRROR: "true"}), site.linked()]
    mirror = f"{providers[0].secret_name}-mirror"
    wait_for(lambda: all(container(site.get("Deployment", name), AGENT) for name in specs), "wiring")
    assert operator.stop() == 0
    site.api.create(manifests.flux_object(site.namespace, "apps", mirror, "HelmRelease"))
    site.api.create(
        pod(site.namespace, "autoscaler", volumes=[{"name": "v", "secret": {"secretName": mirror}}])
    )
    # A restore from a backup keeps the fields, and loses the record of whose they are.
    site.patch("Deployment", "restored", {"metadata": {"managedFields": [{}]}})
    # Nothing then shows that our pull secret is not the owner's, so it stays.
    specs["restored"]["template"]["spec"]["imagePullSecrets"].append({"name": "ours"})

    dry = site.revert("--dry-run", "--force")
    assert (dry.returncode, site.writes(account="revert")) == (0, []), dry.stderr
    assert (dry.stdout.count("would unlink Secret"), dry.stdout.count("would unwire Deployment")) == (2, 2)

    done = site.revert("--force")
    assert done.returncode == 0, done.stderr
    assert [provider.value() for provider in providers] == [provider.written for provider in providers]
    for name, spec in specs.items():
        found = site.get("Deployment", name)
        assert (found["spec"], found["metadata"].get("annotations")) == (spec, None)
    assert f"read by HelmRelease {site.namespace}/apps, Pod {site.namespace}/autoscaler" in done.stdout
    assert site.find("Secret", mirror)

    again = site.revert("--force")
    assert (again.returncode, "unlinked" in again.stdout, "unwired" in again.stdout) == (0, False, False)
    assert site.writes(account="revert")[:3] == ["patch secrets", "patch secrets", "patch deployments"]


def test_it_finds_a_link_in_any_secret_and_keeps_to_the_folder_and_install_that_it_is_given(site):
    other_folder = linked_value(samples.LINK.replace("/var/run/", "/other/"))
    untouched = {
        site.secret(other_folder): other_folder,
        site.secret(linked_value("/var/run/credhealer/theirs")): linked_value("/var/run/credhealer/theirs"),
        site.secret(linked_value(), immutable=True): linked_value(),
        site.secret(b"credhealer-: ["): b"credhealer-: [",
        (theirs := site.secret(linked_value())): linked_value(),
    }
    site.api.create(manifests.secret(site.namespace, "copy", {"a": linked_value(), "b": linked_value()}))
    for name, install in ((theirs, "other/install"), ("copy", f"{site.namespace}/ours")):
        metadata = {"namespace": site.namespace, "name": name, "annotations": {INSTALL: install}}
        kind = {"apiVersion": "credhealer.io/v1alpha1", "kind": "CredentialHealth"}
        site.api.create(kind | {"metadata": metadata, "spec": {"secretName": name}})

    done = site.revert("--token-dir=/var/run/credhealer", "--install-name=ours", "--keep-wiring")
    assert done.returncode == 0, done.stderr
    assert [site.value("copy", key) for key in "ab"] == [samples.kubeconfig("t")] * 2
    assert {name: site.value(name) for name in untouched} == untouched
    assert "immutable" in done.stdout
    assert [one["metadata"]["name"] for one in site.api.items("CredentialHealth", site.namespace)] == [theirs]


def test_a_token_dir_takes_out_exactly_the_links_into_it_on_any_user(site):
    here, elsewhere = samples.LINK, samples.LINK.replace("/var/run/", "/other/")

    def with_links(*links):
        """The first is the current user's."""
        config = manifests.load(samples.kubeconfig("t"))
        config["users"].append({"name": "former", "user": {"token": "t"}})
        for entry, link in zip(config["users"], links, strict=True):
            entry["user"] |= {"tokenFile": link} if link else {}
        return manifests.dump(config)

    expected = {
        site.secret(with_links(None, here)): with_links(None, None),
        site.secret(with_links(elsewhere, here)): with_links(elsewhere, None),
        site.secret(with_links(here, elsewhere)): with_links(None, elsewhere),
        site.secret(with_links(None, elsewhere)): with_links(None, elsewhere),
    }

    done = site.revert("--token-dir=/var/run/credhealer", "--keep-wiring")

    assert (done.returncode, done.stdout.count("unlinked Secret")) == (0, 3), done.stderr
    assert {name: site.value(name) for name in expected} == expected


def test_a_secret_that_it_may_not_write_is_named_and_does_not_stop_the_rest(site):
    refused, allowed = site.secret(linked_value()), site.secret(linked_value())
    rules = [
        {"apiGroups": ["", "apps"], "resources": ["secrets", "deployments"], "verbs": ["get", "list"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["patch"], "resourceNames": [allowed]},
    ]
    done = site.revert(rules=rules)
    assert (done.returncode, site.link(refused), site.link(allowed)) == (1, samples.LINK, None)
    assert f"{refused} was not reverted" in done.stdout
    assert "403" in done.stdout

"""What a revert Job may record, and what its failure tells the user. The tests play the Job controller."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from credhealer.cli.revert import revert
from e2e.cluster import CHART
from e2e.local.api import Api, ApiError
from e2e.local.wait import wait_for
from tests.chart.jobs import end_job, kubeconfig_of

RECORD = "credhealer-remaining-accounts"
ISSUING = {"issuing": {"enabled": True}}
# The values of the upgrade that gives each Job that changes things, and the Job's hook.
JOBS = {
    "uninstall": ({}, "pre-delete"),
    "uninstall-value": ({"revert": {"uninstall": True}}, None),
    "forced-value": ({"revert": {"uninstall": True, "force": True}}, None),
    "narrowing": ({"mode": "observe"}, "post-upgrade"),
}


def advice_of(job, flag):
    args = job["spec"]["template"]["spec"]["containers"][0]["args"]
    (text,) = (arg.partition("=")[2] for arg in args if arg.startswith(f"{flag}="))
    return text


def is_allowed(request, *args):
    try:
        request(*args)
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return True


def config_map(namespace, name, accounts="one"):
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"accounts": accounts}}


@pytest.mark.parametrize(("values", "hook"), JOBS.values(), ids=JOBS)
def test_a_job_may_write_only_its_record_and_is_not_retried_when_accounts_remain(
    plane, api, deploy, namespace, values, hook
):
    common = ISSUING | {"namespaces": [namespace]}
    assert not [right for right in deploy(**common).rights() if right[2] == "configmaps"]
    chart = deploy(**common, **values)
    for manifest in chart.of("ServiceAccount", "Role", "RoleBinding", hook=hook) if hook else ():
        api.create(manifest)
    (job,) = chart.of("Job", hook=hook)
    client, other = Api.from_kubeconfig(kubeconfig_of(plane, job)), api.create(config_map(namespace, "other"))

    wait_for(lambda: is_allowed(client.apply, config_map(namespace, RECORD)), "the right to create it")
    client.apply(config_map(namespace, RECORD, "two"))
    assert client.get("ConfigMap", namespace, RECORD)["data"] == {"accounts": "two"}
    client.delete("ConfigMap", namespace, RECORD)
    assert client.find("Lease", namespace, "credhealer-leader") is None

    assert not is_allowed(client.apply, other)
    assert not is_allowed(client.get, "ConfigMap", namespace, "other")
    assert not is_allowed(client.delete, "ConfigMap", namespace, "other")
    assert not is_allowed(client.items, "ConfigMap", namespace)
    assert not is_allowed(client.create, config_map(namespace, "new"))
    assert not is_allowed(client.apply, config_map(namespace, "new"))
    assert not is_allowed(client.apply, config_map("default", RECORD))

    (rule,) = job["spec"]["podFailurePolicy"]["rules"]
    assert (rule["action"], rule["onExitCodes"]["values"]) == ("FailJob", [3, 4])
    assert RECORD in advice_of(job, "--unfinished-advice")


def test_helm_3_says_where_the_advice_is_and_the_advice_ends_the_uninstall(plane, api, helm, namespace):
    def helm3(*args, **more):
        return helm(*args, kubeconfig=plane.kubeconfig, program="helm3", **more)

    def failed_uninstall(exit_code):
        """Returns the Job, and what Helm printed."""
        earlier = [job["metadata"]["uid"] for job in api.items("Job", namespace)]

        def new_jobs():
            assert not running.done(), running.result()
            return [job for job in api.items("Job", namespace) if job["metadata"]["uid"] not in earlier]

        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(helm3, "uninstall", "credhealer", "-n", namespace)
            (job,) = wait_for(new_jobs, "the uninstall Job")
            end_job(api, job, exit_code)
            return job, str(running.exception())

    values = ISSUING | {"namespaces": [namespace]}
    notes = helm3("install", "credhealer", CHART, "-n", namespace, values=values)

    for exit_code in (3, 4):
        job, printed = failed_uninstall(exit_code)
        name = job["metadata"]["name"]
        assert "job credhealer-uninstall-see-kubectl-logs failed: PodFailurePolicy" in printed
        assert f"kubectl logs -n {namespace} job/{name}\n" in notes
        assert f"job/{name} " in advice_of(job, "--advice")

    api.create(config_map(namespace, RECORD, "what remains"))
    (listing,) = (line for line in notes.splitlines() if RECORD in line)
    assert plane.kubectl(*shlex.split(listing)[1:]) == "what remains"

    by_hand = advice_of(job, "--unfinished-advice").partition("To finish by hand")[2].splitlines()
    uninstall, tidy = (shlex.split(line)[1:] for line in by_hand[1:3])
    helm3(*uninstall)
    assert api.find("Deployment", namespace, "credhealer") is None
    assert api.find("ConfigMap", namespace, RECORD)
    plane.kubectl(*tidy)
    assert api.items("ConfigMap", namespace) == api.items("Job", namespace) == []


def test_only_a_hook_of_helm_3_is_renamed_and_long_names_stay_valid_and_distinct(helm, parse):
    def job_name(program, release="credhealer", **values):
        chart = parse(helm("template", release, CHART, values=values, program=program))
        (name,) = (one["metadata"]["name"] for one in chart if one["kind"] == "Job")
        return name

    assert job_name("helm") == job_name("helm3", revert={"uninstall": True}) == "credhealer-uninstall"
    names = {job_name("helm3", "r" * 50 + last) for last in "ab"}
    assert [len(name) for name in names] == [63, 63]


def test_the_advice_after_a_narrowing_reverts_the_same_namespaces_as_its_job(api, deploy, namespace):
    dropped = api.new_namespace()
    deploy(**ISSUING, namespaces=[namespace, dropped])
    (job,) = deploy(**ISSUING, namespaces=[namespace]).of("Job", hook="post-upgrade")

    lines = advice_of(job, "--unfinished-advice").splitlines()
    (command,) = (shlex.split(line) for line in lines if line.startswith("    credhealer revert "))
    flags = revert.make_context("revert", command[2:]).params
    assert (flags["install_name"], flags["own_namespace"]) == ("credhealer", namespace)
    assert (flags["namespaces"], flags["still_healed"]) == ((dropped,), (namespace,))
    assert flags["keep_wiring"]
    assert flags["keep_webhook"]

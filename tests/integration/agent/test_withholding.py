"""A token file is withheld for good once a copy of its Secret would send the token to another server."""

import base64
import shutil

import pytest
from inotify_simple import INotify, flags

from credhealer.remedies.token_file.usage.reads import digest
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.wait import wait_for
from tests import samples

WATCHED = {"credhealer.io/watch": "true"}
WITHHELD = "credhealer.io/withheld"


def copy_of(source, file, name, server=samples.SERVER, labels=WATCHED):
    user = {"token": "the-copys-own", "tokenFile": f"/another/mount/{file}"}
    value = manifests.kubeconfig(server, source.ca, user)
    return manifests.secret(source.namespace, name, {"value": value}, labels=labels)


def test_an_edited_copy_ends_the_file_for_the_life_of_the_folder_and_a_faithful_one_does_not(
    api, agent, provider, namespace, files_become, renewed, token_dir
):
    prod = provider()
    running = agent("--lease-interval=0.2")
    (file,) = files_become(prod.token)
    api.create(copy_of(prod, file, "faithful", prod.server))
    files_become(prod.token, "the-copys-own")
    files_become(prod.rotate(), "the-copys-own")
    api.delete("Secret", namespace, "faithful")

    api.create(copy_of(prod, file, "renamed", labels={manifests.CLUSTER_LABEL: "prod"}))
    files_become()
    reported = wait_for(lambda: renewed()["metadata"]["annotations"].get(WITHHELD), "the Lease to say so")
    assert reported == f"{namespace}:{base64.b64encode(digest(file)).decode()}"
    api.delete("Secret", namespace, "renamed")
    witness = provider("witness")
    files_become(witness.token)
    shutil.rmtree(token_dir.rename(token_dir.with_name("gone")))
    files_become(witness.token)
    assert running.stop() == 0
    assert file not in running.log

    prod.rotate()
    agent()
    assert list(token_files(token_dir).values()) == [witness.token]


@pytest.mark.parametrize("name", ["a-listed-first", "z-listed-last"])
def test_at_a_first_list_the_file_never_appears(name, api, agent, provider, files_become, token_dir):
    prod = provider(labels=WATCHED)
    earlier = agent()
    (file,) = files_become(prod.token)
    assert earlier.stop() == 0
    api.create(copy_of(prod, file, name, labels={manifests.CLUSTER_LABEL: "prod"}))
    witness = provider("witness")
    with INotify() as inotify:
        inotify.add_watch(token_dir, flags.CREATE | flags.MOVED_TO)
        agent()
        (witnessed,) = files_become(witness.token)
        appeared = {event.name for event in inotify.read(timeout=0)}
    assert witnessed in appeared
    assert file not in appeared


def test_the_operators_marker_counts_only_in_the_namespace_of_the_files_secret(
    api, agent, provider, namespace, files_become
):
    other = api.new_namespace()
    prod, theirs = provider(), provider(namespace=other)
    agent(namespaces=[namespace, other])
    names = {token: name for name, token in files_become(prod.token, theirs.token).items()}
    for name, provider_ in (("astray", theirs), ("at-home", prod)):
        label = {"credhealer.io/withhold": digest(names[provider_.token]).hex()}
        api.create(manifests.secret(namespace, name, {}, labels=label))
    files_become(theirs.token)
    api.delete("Secret", namespace, "at-home")
    prod.rotate()
    files_become(theirs.rotate())

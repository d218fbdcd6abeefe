"""The Secret that an Open Cluster Management agent or add-on mounts to reach its hub."""

import posixpath
import re
from collections.abc import Mapping

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import Reader
from credhealer.core.extension.source import Maker, Source
from credhealer.core.kubeconfig import Fields, UnreadableKubeconfig, parse
from credhealer.core.sources.contents import NO_KUBECTL, assembled, has_key

_AGENTS = "hub-kubeconfig-secret"
_NAMES = re.compile(f"{_AGENTS}|(?!bootstrap-).+-hub-kubeconfig")
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def _with_its_files(fields: Fields, data: Mapping[str, bytes]) -> Fields:
    whole = dict(fields)
    for field in (field for field in _FILES if field in fields and f"{field}-data" not in fields):
        content = data.get(posixpath.basename(fields[field]))
        if content is None and posixpath.isabs(fields[field]):
            continue
        if not content:
            raise UnreadableKubeconfig(
                Reason.KEY_MISSING,
                f"The kubeconfig's {field} names a file that is not among the Secret's keys, or is empty. "
                "See whether the hub has accepted this cluster, and approved its signing request.",
            )
        del whole[field]
        whole |= {"token": content.decode().strip()} if field == "tokenFile" else {f"{field}-data": content}
    return whole


def _as_kubeconfig(key: str, data: Mapping[str, bytes], _cluster: Fields) -> bytes:
    kubeconfig = parse(data[key])
    cluster = {"server": ""} | _with_its_files(kubeconfig.cluster, data)
    return assembled(cluster, _with_its_files(kubeconfig.user, data))


def _holds(manifest: Manifest) -> bool:
    """Returns whether the Secret holds a hub kubeconfig.

    An agent's Secret has only a placeholder until it registers. An add-on's name is too generic, so its
    Secret must also hold a certificate or a token.
    """
    is_agents = manifest["metadata"]["name"] == _AGENTS
    return has_key(manifest, "kubeconfig") and (is_agents or has_key(manifest, "tls.crt", "token"))


SOURCE = Source(
    "OpenClusterManagement",
    keys=lambda _: ("kubeconfig",),
    claims=lambda manifest: bool(_NAMES.fullmatch(manifest["metadata"]["name"])),
    holds=_holds,
    precedence=2,  # with our label too, its files are its keys
    as_kubeconfig=_as_kubeconfig,
    reader=Reader("Open Cluster Management"),
    normal=(Reason.EXEC_PLUGIN,),
    margin=lambda life: life / 10,  # it renews by 80% of a life
    renewal="Look at the logs of the registration agent, and for a signing request that waits on the hub.",
    words=(*NO_KUBECTL, ("client-certificate-data", "key tls.crt"), ("client-key-data", "key tls.key")),
    maker=Maker.CLOSED,
)

"""Updates a mirror once, for `credhealer revert`, which has stopped the operator."""

import contextlib

from credhealer.core import names
from credhealer.core.facts import SecretFacts
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.subjects.mirror import is_our_mirror
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS
from credhealer.remedies.mirror.content import mirror_data


async def refresh_mirror(api: Api, source: SecretFacts, kubeconfig: Kubeconfig) -> None:
    """Copies the kubeconfig into the source's mirror, if it has one. Raises KubeError."""
    name = source.name + names.MIRROR_SUFFIX
    if (found := await api.get(SECRETS, source.namespace, name)) and is_our_mirror(found):
        with contextlib.suppress(CannotEdit):  # the operator could not have mirrored it either
            await api.patch(SECRETS, source.namespace, name, {"data": mirror_data(kubeconfig, found["data"])})

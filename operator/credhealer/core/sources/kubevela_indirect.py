"""A KubeVela cluster Secret of which only the credential counts, since the address and CA are elsewhere."""

from credhealer.core.sources import kubevela
from credhealer.core.sources.contents import assembled

SOURCE = kubevela.SOURCE._replace(
    claims=kubevela.has_its_address_elsewhere,
    as_kubeconfig=lambda key, data, _cluster: assembled({}, kubevela.user_in(key, data)),
)

"""The plain kubeconfigs that CredentialGrants write. One with Argo CD's or Istio's label counts as theirs."""

from credhealer.core import names
from credhealer.core.extension.source import Maker, Source
from credhealer.core.sources import opted_in

SOURCE = Source(
    "Grant",
    keys=opted_in.SOURCE.keys,
    label=names.GRANT_LABEL,
    precedence=101,
    maker=Maker.CLOSED,
)

"""Self-renewal, grants from Secrets and Secret-based tokens, with the real Argo CD and Cluster API.

No clock is shifted. Argo CD runs in a management cluster that has never had Cluster API's CRDs, and Cluster
API in a second one.
"""

from e2e.stack import say
from e2e.stack.claims import Claim, side_by_side
from e2e.stack.cluster_api import ClusterApi
from e2e.stack.hand_made import crossplane, exchanged_certificate, expired_certificate, rotated_token
from e2e.stack.hand_made.capped_server import CappedServer
from e2e.stack.hand_made.gitops import GitOps
from e2e.stack.site import Site


def run(site: Site) -> dict[str, list[Claim]]:
    # This scenario is the longest, so its tokens begin to age before the others are set up.
    manager = ClusterApi(site)
    capped = CappedServer(site, manager)
    say("Cluster API is connected. The scenarios take about twelve minutes")
    gitops = GitOps(Site(site.folder / "without-cluster-api", site.cleanup, site.release, site.flux))
    return side_by_side(
        {
            "Argo CD, with a certificate that is exchanged": exchanged_certificate.play(gitops),
            "Argo CD, with a Secret-based token that is rotated": rotated_token.play(gitops),
            "Argo CD, through a grant from Crossplane's Secret": crossplane.play(gitops),
            "Cluster API, with a certificate that has expired": expired_certificate.play(
                site, manager, capped.workload
            ),
            "Cluster API, with a server that caps tokens at 10 minutes": capped.play(),
        }
    )

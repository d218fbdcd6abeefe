"""Clusters in a management cluster's namespace that point at a separate workload cluster."""

import json
import re

from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.eks import LIFETIME, eks_token
from e2e.local.hand_made import answer_to
from e2e.local.provider import Provider, RenewalAnswers
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

LONGEST_LIFE = 3600
ALLOW = "--probe-allow=127.0.0.1"
KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "RoleBinding")


def token_in(provider):
    return manifests.user_of(provider.value())["token"]


class Fleet:
    def __init__(self, site, workload, program=CREDHEALER):
        self.site, self.workload, self.program, self._operators = site, workload, program, []

    def start(self, *flags, issuing=True, **settings):
        flags = (ALLOW, "--issued-token-drain=2", "--link-interval=1", *["--issue-tokens"] * issuing, *flags)
        self._operators.append(self.site.start(*flags, **{"program": self.program} | settings))
        return self._operators[-1]

    def cluster(self, kind=Provider, at=None, labels=None, name=None, **settings):
        site, at = self.site, at or self.workload
        made = kind(site.api, site.namespace, name or site.new_name(), at.server, at.ca, **settings)
        site.api.create(manifests.aws_control_plane(site.namespace, f"{made.name}-control-plane"))
        made.create(cluster=False, ownerReferences=[manifests.control_plane_owner(made.name)])
        cluster = made.cluster()
        cluster["metadata"]["labels"] = labels or {}
        site.api.create(cluster)
        return made

    def issued(self, provider, other_than=None):
        """Waits until the Secret holds an issued token that the status vouches for, and returns it."""

        def found():
            token = token_in(provider)
            return token if token != other_than and read_token(token).account else None

        token = wait_for(found, "an issued token")
        provider.wait_for_condition("Issued", "TokenIssued")
        return token

    def rotate_at(self, clock, skew, *providers):
        """Sets the operator's clock, and waits until it has seen a token of that time from each provider.

        It goes by the metric, because the rate limit holds back the status of such quick rotations.
        """
        clock.skew(skew)
        for provider in providers:
            provider.rotate(eks_token(LIFETIME + skew))

        def is_seen(provider):
            labels = {"secret": provider.secret_name, "type": "TokenOnly"}
            rotations = self.site.running.metric("credhealer_credential_changes_total", **labels)
            return rotations == len(provider.tokens) - 1

        wait_for(lambda: all(map(is_seen, providers)), "the operator to see the new tokens")

    def account(self, provider):
        return wait_for(lambda: self.site.status(provider.secret_name).get("issuedToken"))["serviceAccount"]

    def objects(self, account, at=None):
        """Returns the kinds of the workload cluster's objects that have that name."""
        api = (at or self.workload).api
        return [kind for kind in KINDS for _ in api.items(kind, fieldSelector=f"metadata.name={account}")]

    def token_requests(self, account):
        return sum(
            one[2:5] == ("serviceaccounts/token", "kube-system", account) for one in self.workload.writes()
        )

    def answer_to_token(self, token):
        return answer_to(manifests.kubeconfig(self.workload.server, self.workload.ca, token))

    asked_at = staticmethod(RenewalAnswers.asked_at)

    def answer_renewal_requests(self, provider):
        self.site.cleanup.enter_context(RenewalAnswers(provider))

    def assert_no_token_has_leaked(self):
        api, namespace = self.site.api, self.site.namespace
        said = json.dumps([api.items(kind, namespace) for kind in ("Event", "CredentialHealth")])
        logs = "".join(operator.log for operator in self._operators)
        assert not re.search(r"eyJ[\w-]{8,}\.eyJ|k8s-aws-v1\.\w", said + logs)
        assert '"level": "ERROR", "logger": "credhealer' not in logs

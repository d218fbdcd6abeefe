"""Asks the API server what somebody else may do."""

from credhealer.kube.client import Api
from credhealer.kube.resources import ACCESS_REVIEWS
from credhealer.remedies.token_file.consumers.providers import Provider


async def scope_of(api: Api, provider: Provider) -> str | None:
    """Returns where a provider counts: in one namespace, in all (""), or nowhere (None).

    Anybody who may create a Deployment may label it as a provider, but only an administrator can grant it the
    Secrets of other namespaces. So that right decides.
    """
    for scope in provider.possible_scopes:
        if await _may_list_secrets(api, provider.consumer.namespace, provider.account, scope):
            return scope
    return None


async def _may_list_secrets(api: Api, account_namespace: str, account: str, namespace: str) -> bool:
    """Whether that ServiceAccount may list the Secrets of `namespace` or, if that is empty, of all."""
    accounts = "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{account_namespace}:{account}",
        "groups": [accounts, f"{accounts}:{account_namespace}", "system:authenticated"],
        "resourceAttributes": {"verb": "list", "resource": "secrets", "namespace": namespace},
    }
    review = await api.create(ACCESS_REVIEWS, {"metadata": {"namespace": ""}, "spec": spec})
    return bool(review["status"]["allowed"])

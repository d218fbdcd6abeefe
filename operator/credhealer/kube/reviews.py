"""Asks the API server what somebody else may do."""

from credhealer.kube.client import Api
from credhealer.kube.resources import ACCESS_REVIEWS


async def may_list_secrets(api: Api, account_namespace: str, account: str, namespace: str) -> bool:
    """Whether that ServiceAccount may list the Secrets of `namespace` or, if that is empty, of all."""
    accounts = "system:serviceaccounts"
    spec = {
        "user": f"system:serviceaccount:{account_namespace}:{account}",
        "groups": [accounts, f"{accounts}:{account_namespace}", "system:authenticated"],
        "resourceAttributes": {"verb": "list", "resource": "secrets", "namespace": namespace},
    }
    review = await api.create(ACCESS_REVIEWS, {"metadata": {"namespace": ""}, "spec": spec})
    return bool(review["status"]["allowed"])

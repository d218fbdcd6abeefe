"""Finds Cluster API's controllers, to tell whether they would refuse a Secret's link."""

from collections import Counter
from collections.abc import Iterable

from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import DEPLOYMENTS
from credhealer.remedies.token_file.consumers.deployments import PROVIDER_LABEL
from credhealer.remedies.token_file.consumers.providers import MOST_IN_A_NAMESPACE, Provider, provider_of
from credhealer.remedies.token_file.sidecars.reviews import scope_of

_UNREVIEWED = (
    "You may not create SubjectAccessReviews, so a Deployment that is labelled as Cluster API is taken to be "
    "one: ask for that right."
)


async def find_managers(api: Api, notes: list[str]) -> list[Provider] | None:
    """Returns the providers whose version matters, each limited to where it counts.

    Returns None if Deployments cannot be listed in all namespaces.
    """
    try:
        found = [provider_of(one) async for one in api.list(DEPLOYMENTS, None, PROVIDER_LABEL)]
    except ApiError:
        return None
    counted = []
    for provider in _first_of_each_namespace(one for one in found if one and one.manager):
        try:
            scope = await scope_of(api, provider)
        except ApiError:  # trusting the label is safe, as a check changes nothing
            scope = provider.namespace_served
            notes += [_UNREVIEWED] if provider.refuses_links else []
        if scope is not None:
            counted.append(provider._replace(namespace_served=scope))
    return counted


def _first_of_each_namespace(providers: Iterable[Provider]) -> Iterable[Provider]:
    seen: Counter[str] = Counter()
    for provider in providers:
        seen[provider.consumer.namespace] += 1
        if seen[provider.consumer.namespace] <= MOST_IN_A_NAMESPACE:
            yield provider

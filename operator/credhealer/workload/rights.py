"""Gives one of our ServiceAccounts its rights in a workload cluster, and takes them away."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

from credhealer.core.api.metadata import Manifest
from credhealer.workload import refusals
from credhealer.workload.client import WorkloadCluster, WorkloadError
from credhealer.workload.service_accounts import NameTaken, ServiceAccount, has_namespace, selector_of

RBAC = "rbac.authorization.k8s.io"
# Bindings first, so that rights go before the role does.
_KINDS = ("ClusterRoleBinding", "RoleBinding", "ClusterRole")

Objects = dict[tuple[str, str], Manifest]  # an account's role and bindings, by kind and namespace


class Rights(NamedTuple):
    """What an account may do. With no role and no rules, it may do nothing."""

    cluster_role: str = ""
    rules: Sequence[Manifest] = ()
    namespaces: Sequence[str] = ()  # empty for the whole cluster

    def within(self, held: "Rights", rules_of: Mapping[str, Sequence[Manifest]]) -> "Rights":
        """Returns the part of these rights that `held` includes. `rules_of` has their ClusterRoles' rules."""
        places = [one for one in self.namespaces if one in held.namespaces]
        if held == Rights() or (self.namespaces and held.namespaces and not places):
            return Rights()
        namespaces = tuple(places or self.namespaces or held.namespaces)
        if held.includes(self, rules_of):
            return self._replace(namespaces=namespaces)
        if self.includes(held, rules_of):
            return held._replace(namespaces=namespaces)
        pairs = itertools.product(self.rules, rules_of.get(held.cluster_role, held.rules))
        rules = tuple(filter(None, itertools.starmap(_overlap, pairs)))
        return Rights("", rules, namespaces) if rules else Rights()

    def includes(self, other: "Rights", rules_of: Mapping[str, Sequence[Manifest]]) -> bool:
        """Returns whether this role or these rules evidently allow all that the other's do."""
        if self.cluster_role and self.cluster_role in (ADMINISTRATOR.cluster_role, other.cluster_role):
            return True
        ours, theirs = (rules_of.get(one.cluster_role, one.rules) for one in (self, other))
        return bool(theirs) and all(any(_overlap(rule, own) == rule for own in ours) for rule in theirs)


ADMINISTRATOR = Rights("cluster-admin")


class Shortfall(NamedTuple):
    """Why an account has fewer rights than were asked for."""

    missing_namespaces: tuple[str, ...] = ()
    missing_role: str = ""
    refusal: str = ""  # of a RoleBinding
    has_rights_to_add: bool = False  # they can be, but only with the provider's credential
    unbound_namespaces: tuple[str, ...] = ()  # where it has no RoleBinding, for any of those reasons


async def stored_objects(cluster: WorkloadCluster, account: ServiceAccount) -> Objects:
    # By name too, so that the API server reads one object of a cluster-wide kind, and not all of them.
    query = f"labelSelector={quote(selector_of(account.labels))}&fieldSelector=metadata.name%3D{account.name}"
    objects: Objects = {}
    for kind in _KINDS:
        listed = await cluster.request("GET", f"{_collection(kind, '')}?{query}", f"list {kind}s")
        ours = (one for one in listed["items"] if one["metadata"]["name"] == account.name)
        objects |= {(kind, one["metadata"].get("namespace", "")): one for one in ours}
    return objects


def rights_in(objects: Objects, account: ServiceAccount) -> Rights:
    """Returns the rights that those objects give the account. Of several roles, the first counts."""
    roles = {
        namespace: one["roleRef"]["name"]
        for (_, namespace), one in objects.items()
        if _subject(account) in (one.get("subjects") or ())
    }
    if not roles:
        return Rights()
    role = next(iter(roles.values()))
    namespaces = () if "" in roles else tuple(place for place, name in roles.items() if name == role)
    if role == account.name:
        return Rights("", tuple(objects.get(("ClusterRole", ""), {}).get("rules") or ()), namespaces)
    return Rights(role, (), namespaces)


def are_as_wanted(stored: Objects, account: ServiceAccount, rights: Rights, missing: Collection[str]) -> bool:
    """Returns whether the objects give just those rights, but for namespaces that are `missing`."""
    wanted = {place: one for place, one in _objects_for(account, rights).items() if place[1] not in missing}
    return stored.keys() == wanted.keys() and all(_has(stored[place], one) for place, one in wanted.items())


async def set_rights(
    cluster: WorkloadCluster, account: ServiceAccount, stored: Objects, rights: Rights, may_give: bool
) -> Shortfall:
    """Gives the account just those rights. Unless it `may_give`, it adds none that the account lacks now.

    It takes rights away before it adds any, so that a failure leaves too few and never too many.
    """
    wanted, held = _objects_for(account, rights), rights_in(stored, account)
    # A held role matters only if it is to be exchanged for another without the provider.
    roles = {rights.cluster_role, "" if may_give else held.cluster_role} - {"", ADMINISTRATOR.cluster_role}
    found = {
        role: await cluster.get(f"{_collection('ClusterRole', '')}/{quote(role, safe='')}", "ClusterRole")
        for role in roles
    }
    rules_of = {role: one.get("rules") or () for role, one in found.items() if one}
    allowed = wanted if may_give else _objects_for(account, rights.within(held, rules_of))
    to_create = await _take_away(cluster, account, stored, allowed)
    withheld = [place for place, content in wanted.items() if allowed.get(place) != content]
    absent = dict.fromkeys(namespace for _, namespace in (*to_create, *withheld) if namespace)
    missing = tuple([namespace for namespace in absent if not await has_namespace(cluster, namespace)])
    refusal, refused = "", []
    for (kind, namespace), content in to_create.items():
        try:
            if namespace not in missing:
                await _create(cluster, account, kind, namespace, content)
        except WorkloadError as error:
            if not (namespace and error.status in (*refusals.STATUSES, 409)):
                raise
            refused.append(namespace)
            refusal = refusal or f"The token has no rights in the namespace {namespace}. {error}"
    # Kubernetes lets an administrator bind a role that does not exist.
    role = rights.cluster_role if rights.cluster_role in found.keys() - rules_of.keys() else ""
    places = set(rights.namespaces)
    is_of_use = not places or places - set(missing)
    has_rights_to_add = bool(is_of_use) and any(ns not in missing for _, ns in withheld)
    bound = {namespace for _, namespace in allowed} - {*missing, *refused}
    unbound = tuple(one for one in rights.namespaces if one not in bound)
    return Shortfall(missing, role, refusal, has_rights_to_add, unbound)


async def remove_rights(
    cluster: WorkloadCluster, account: ServiceAccount, stored: Objects | None = None
) -> None:
    await _take_away(
        cluster, account, await stored_objects(cluster, account) if stored is None else stored, {}
    )


async def _take_away(
    cluster: WorkloadCluster, account: ServiceAccount, stored: Objects, wanted: Objects
) -> Objects:
    """Deletes or narrows what is not wanted, and returns what remains to be created.

    One object that cannot be deleted does not save the others.
    """
    to_create, refused = dict(wanted), None
    for (kind, namespace), found in stored.items():
        path, content = f"{_collection(kind, namespace)}/{account.name}", wanted.get((kind, namespace))
        try:
            if content and _has(found, content):
                del to_create[kind, namespace]
            elif content and kind == "ClusterRole":  # in place, so that the rights that stay have no gap
                await cluster.request("PUT", path, f"update a {kind}", {**found, **content})
                del to_create[kind, namespace]
            else:
                await cluster.delete(path, kind)
        except WorkloadError as error:
            if error.status not in refusals.STATUSES:
                raise
            refused = refused or error
    if refused:
        raise refused
    return to_create


async def _create(
    cluster: WorkloadCluster, account: ServiceAccount, kind: str, namespace: str, content: Manifest
) -> None:
    body = {"metadata": {"name": account.name, "labels": account.labels}, **content}
    try:
        with refusals.explained(refusals.OF_THE_PROVIDER if kind == "ClusterRole" else refusals.OF_BINDING):
            await cluster.request("POST", _collection(kind, namespace), f"create a {kind}", body)
    except WorkloadError as error:
        raise (NameTaken(kind, account.name) if error.status == 409 else error) from None


def _objects_for(account: ServiceAccount, rights: Rights) -> Objects:
    if not (rights.cluster_role or rights.rules):
        return {}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": rights.cluster_role or account.name},
        "subjects": [_subject(account)],
    }
    role: Objects = {("ClusterRole", ""): {"rules": list(rights.rules)}} if rights.rules else {}
    places = [("RoleBinding", one) for one in rights.namespaces] or [("ClusterRoleBinding", "")]
    return role | dict.fromkeys(places, binding)


def _has(found: Manifest, content: Manifest) -> bool:
    return all(found.get(field) == value for field, value in content.items())


def _overlap(rule: Manifest, other: Manifest) -> Manifest | None:
    """Returns a rule that allows what both do, or None if that is nothing."""
    both = {}
    for field in {**rule, **other}:
        # A rule with no resourceNames allows any name. In the other fields, "*" allows anything.
        ours, theirs = (one.get(field) for one in (rule, other))
        allows_any = [not one if field == "resourceNames" else "*" in (one or ()) for one in (ours, theirs)]
        both[field] = (
            ours
            if allows_any[1]
            else theirs
            if allows_any[0]
            else [one for one in ours or () if one in (theirs or ())]
        )
    return both if all(both.values()) else None


def _subject(account: ServiceAccount) -> Manifest:
    return {"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}


def _collection(kind: str, namespace: str) -> str:
    place = f"namespaces/{quote(namespace, safe='')}/" if namespace else ""
    return f"/apis/{RBAC}/v1/{place}{kind.lower()}s"

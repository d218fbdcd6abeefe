"""Reads the object that may have suspended a credential's renewal."""

from credhealer.core.subjects.suspension import ObjectRef, suspends_renewal
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.resources import Resource


async def is_suspended_by(api: Api, ref: ObjectRef) -> bool:
    """Returns False if the object is absent or may not be read, so that the late renewal is reported."""
    try:
        resource = await api.discover(Resource(ref.group, "", f"{ref.kind.lower()}s"))
        found = await api.get(resource, ref.namespace, ref.name) if resource else None
    except ApiError:
        return False
    return found is not None and suspends_renewal(found)

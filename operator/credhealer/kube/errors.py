"""What can go wrong with the API. No error keeps a response's body, since that may quote a Secret."""

from http import HTTPStatus

from credhealer.errors import CannotRun


class KubeError(CannotRun):
    """A request failed. This class itself means that the API server gave no answer."""

    status = 0  # of the HTTP response, if there was one


class HeldBack(KubeError):
    """The client did not send a write."""


class ReadOnly(HeldBack):
    """A write was held back, because the operator only observes."""


class NotLeader(HeldBack):
    """A write was held back, because another replica may be writing by now."""


class ApiError(KubeError):
    """The API server refused a request."""


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


class Terminating(KubeError):
    """Nothing can be created there any more. The server says Forbidden, but no right is missing."""


_BEING_DELETED = {
    b'"NamespaceTerminating"': "namespace",
    b"custom resource definition is terminating": "CRD",
}
_REMEDIES = {
    401: ": renew the credential that is used to reach it",
    403: ": grant that right, or narrow the scope with --namespace",
}


def refusal(status: int, request: str, body: bytes = b"") -> KubeError:
    """Returns the error to raise for an HTTP status. `request` is its verb and path."""
    for sign, what in _BEING_DELETED.items():
        if status in (403, 405) and sign in body:
            return Terminating(f"The API server refused to {request}, because the {what} is being deleted.")
    kind = {403: Forbidden, 404: NotFound, 409: Conflict}.get(status, ApiError)
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    error = kind(f"The API server answered {status} {phrase} to {request}{_REMEDIES.get(status, '')}.")
    error.status = status
    return error

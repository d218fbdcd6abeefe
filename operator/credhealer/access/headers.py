"""The headers that say who a kubeconfig's user is."""

import base64
from urllib.parse import quote

from credhealer.core.kubeconfig import Fields

Headers = list[tuple[str, str]]


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()


def identity(user: Fields) -> Headers:
    headers = []
    if "token" in user:
        headers.append(("Authorization", f"Bearer {user['token']}"))
    elif "username" in user:
        headers.append(("Authorization", basic(user["username"], user.get("password", ""))))
    for header, field in (("Impersonate-User", "as"), ("Impersonate-Uid", "as-uid")):
        if field in user:
            headers.append((header, user[field]))
    headers += [("Impersonate-Group", group) for group in user.get("as-groups", ())]
    for name, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values or ()]
    return headers

"""Starts self-renewal, and reads what it has done."""

import json
from datetime import datetime

from credhealer.core.expiry import read_token
from e2e.local import manifests
from e2e.local.wait import wait_for

DAY = 86400
LAST_USED = "kubernetes.io/legacy-token-last-used"
WATCHED_SINCE = "credhealer.io/watched-since"


def start(fleet, *flags, clock=None, **settings):
    return fleet.start("--self-renewal", *flags, grants=False, env=clock and clock.environment, **settings)


def token_in(site, name, key="value"):
    value = site.value(name, key)
    if key == "token":
        return value.decode()
    return json.loads(value).get("bearerToken") if key == "config" else manifests.user_of(value).get("token")


def next_token(site, name, before, key="value"):
    """Waits until the Secret holds a token other than `before`, and returns it."""
    return wait_for(
        lambda: (token := token_in(site, name, key)) != before and token, f"a new token in {name}"
    )


def renewal(site, name):
    return site.status(name)["renewals"][0]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def token_secret(fleet, token):
    """Returns the metadata of the Secret that holds a Secret-based token, or None if that is gone."""
    claims = read_token(token).claims
    found = fleet.workload.api.find("Secret", claims.namespace, claims.secret)
    return found and found["metadata"]


def is_watched(fleet, token):
    return WATCHED_SINCE in token_secret(fleet, token)["annotations"]


def use_until_recorded(fleet, token):
    """Uses the token until the API server, which caches a login for 10 s, has labelled its Secret."""

    def is_recorded():
        assert fleet.answer_to_token(token) == 200
        return LAST_USED in token_secret(fleet, token)["labels"]

    wait_for(is_recorded, "the use to be recorded")

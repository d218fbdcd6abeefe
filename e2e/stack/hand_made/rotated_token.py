"""The Secret-based token in an Argo CD cluster Secret is replaced, and ours is then rotated twice."""

import time
from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.wait import PATIENCE, wait_for
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.hand_made.gitops import TOKEN_LIFE, GitOps
from e2e.stack.hand_made.token_uses import ACCOUNT, ACCOUNT_NAMESPACE, secret_of
from e2e.stack.scenarios import TIME_TO_NOTICE

_OURS, _CONTROL, _STALE = "rotated", "not-rotated", "stale"
_BETWEEN_PUSHES = 20
# Seconds in which Argo CD must have let go of a replaced token. A sync that has begun may finish with it.
_TO_LET_GO = 30


def play(gitops: GitOps) -> Iterator[Claim]:
    def answer(token: str) -> int:
        return answer_to(manifests.kubeconfig(gitops.workload.server, gitops.workload.ca, token))

    def is_stored(token: str) -> bool:
        """Does not try the token. That would be a use, for which the operator would spare it."""
        return gitops.workload.api.find("Secret", ACCOUNT_NAMESPACE, secret_of(token)) is not None

    def note_token() -> None:
        written.setdefault(gitops.token_in(_OURS), time.time())

    def is_synced() -> bool:
        note_token()
        return gitops.is_synced(_OURS)

    def is_time_to_push() -> bool:
        note_token()
        return time.time() > pushed + _BETWEEN_PUSHES

    original, untouched = _original_tokens(gitops)
    gitops.add_cluster(_OURS, original)
    gitops.add_cluster(_CONTROL, untouched)
    wait_for(lambda: gitops.is_synced(_OURS) and gitops.is_synced(_CONTROL), "both to sync")
    written = {original: time.time()}  # when each token was first seen in the Secret
    gitops.opt_in(_OURS)
    wait_for(lambda: gitops.token_in(_OURS) != original, "the original to be replaced")
    note_token()
    first, synced = list(written)[1], []
    while time.time() < written[first] + TOKEN_LIFE + PATIENCE and (len(written) < 4 or is_stored(first)):
        pushed = time.time()
        gitops.push(_OURS)
        synced.append(comes_true(is_synced))
        wait_for(is_time_to_push)
    times = [round(one - written[first]) for one in list(written.values())[2:]]
    yield premise("Our token is rotated twice (seconds after the first)", len(times) == 2, times)
    yield premise("Meanwhile it syncs every revision", all(synced), f"{sum(synced)} of {len(synced)}")
    comes_true(lambda: answer(first) == 401, TIME_TO_NOTICE)
    yield claim(
        f"The first of ours is refused, {time.time() - written[first]:.0f} s after it was written",
        lambda status: status == 401,
        answer(first),
        answer(untouched),
        "without the label",
    )
    yield premise("The original still works", answer(original) == 200, answer(original))

    gitops.add_cluster(_STALE, first)
    gitops.push(_CONTROL)  # so that its token is in use at the end
    has_synced = gitops.syncs(_OURS)
    is_refused = comes_true(lambda: gitops.is_refused(_STALE))
    yield claim(
        "It syncs a new revision", bool, has_synced, gitops.is_synced(_STALE), "with a copy of the first"
    )
    yield premise("That copy's Application reports a 401", is_refused, is_refused)

    def last_use(token: str, since: float) -> tuple[float, float]:
        starts, ends = zip(*gitops.uses.of(token), strict=True)
        return round(max(starts) - since, 1), round(min(max(ends), time.time()) - since, 1)

    replaced = list(zip(written, list(written.values())[1:], strict=False))
    yield claim(
        "Argo CD lets go of each replaced token (seconds until its last request begins, and ends)",
        lambda found: all(end < _TO_LET_GO for _, end in found),
        [last_use(token, at) for token, at in replaced],
        [last_use(untouched, written[first])],
        "a token that stays in its Secret",
    )


def _original_tokens(gitops: GitOps) -> list[str]:
    """Makes the account that `argocd cluster add` makes, and returns two Secret-based tokens of it."""
    api, names = gitops.workload.api, [f"{ACCOUNT}-long-lived-token", f"{ACCOUNT}-other-token"]
    gitops.workload.account(ACCOUNT_NAMESPACE, ACCOUNT)
    for name in names:
        annotations = {"kubernetes.io/service-account.name": ACCOUNT}
        empty = manifests.secret(ACCOUNT_NAMESPACE, name, {}, annotations=annotations)
        api.create(empty | {"type": "kubernetes.io/service-account-token"})
    wait_for(lambda: all(api.get("Secret", ACCOUNT_NAMESPACE, one).get("data") for one in names), "tokens")
    stored = (api.get("Secret", ACCOUNT_NAMESPACE, one) for one in names)
    return [manifests.secret_value(one, "token").decode() for one in stored]

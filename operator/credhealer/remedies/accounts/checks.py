"""Checks that an account's token works, and that the provider's user is an administrator too."""

import logging
import math
import random

from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.environment import Environment
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import Account, HeldToken, Now, TokenState
from credhealer.workload import tokens
from credhealer.workload.client import WorkloadCluster, WorkloadError

log = logging.getLogger(__name__)


async def check(env: Environment, source: AccountSource, account: Account, held: HeldToken) -> None:
    """Asks whether the token works and, if it is to replace the provider's in the Secret, whether it may."""
    # Read before any await, so that neither token can reach a server that the Secret is pointed at meanwhile.
    login, provider, now = source.anonymous_login, source.provider, Now.read()
    replaces_provider = account.claim is not None and account.claim.replaces_provider
    to_review = (
        provider
        if replaces_provider and provider and provider.is_in_secret and not provider.is_administrator
        else None
    )
    held.check_at = math.inf  # until the result, unless the pass asks for another check meanwhile
    try:
        if login:
            async with env.connect(login) as cluster:
                works, holder = (
                    await tokens.check(cluster, held.token, bool(held.is_administrator))
                    if now.wall < held.token.expiry
                    else tokens.Check(works=False)
                )
                if decisions.has_been_taken_over(source, holder):  # the audit moves it to another name
                    account.audit_at = min(account.audit_at, Now.read().monotonic + 1)
                if works and to_review:
                    await _review_unless_refused(cluster, source, account, to_review.sign_in)
            held.state, held.failure = decisions.state_after_check(held.state, works), ""
            if held.state is TokenState.REFUSED_ONCE:
                log.warning(
                    "the token of %s for %s no longer works", held.token.service_account.name, source.key
                )
    except WorkloadError as error:
        held.state, held.failure = decisions.state_after_check(held.state, None), str(error)
    finally:
        delay = decisions.seconds_until_check(held.state, env.timing.check * random.uniform(0.95, 1))
        held.checked_at, held.check_at = now.monotonic, min(held.check_at, now.monotonic + delay)


async def review_provider(
    cluster: WorkloadCluster, source: AccountSource, account: Account, sign_in: SignIn
) -> None:
    """Finds out whether that login of the provider's is an administrator's, and denies the account if not."""
    is_administrator = await tokens.is_administrator(cluster, sign_in.login.token)
    if (provider := source.provider) and provider.sign_in is sign_in:
        provider.is_administrator, provider.is_refused = is_administrator, False
    if not (is_administrator or account.is_denied):
        account.keep_until = math.inf  # until the pass has seen the provider's token in the Secret
    account.is_denied = not is_administrator


async def _review_unless_refused(
    cluster: WorkloadCluster, source: AccountSource, account: Account, sign_in: SignIn
) -> None:
    """A 401 for the provider's token says nothing about ours, so it is only noted."""
    try:
        await review_provider(cluster, source, account, sign_in)
    except WorkloadError as error:
        if error.status != 401:
            raise
        source.note_refusal(sign_in, Now.read())

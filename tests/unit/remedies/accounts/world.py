"""Sources, accounts and tokens as the account controller holds them, at one fixed moment."""

from credhealer.remedies.accounts.source import AccountSource, ProviderLogin, SignIn
from credhealer.remedies.accounts.state import Account, Address, Claim, HeldToken, Now, TokenState, Tracked
from credhealer.workload.login import Login
from credhealer.workload.rights import Rights
from credhealer.workload.service_accounts import Found, Marks
from credhealer.workload.tokens import AccountToken

NOW, DAY = Now(wall=1_800_000_000, monotonic=5000), 86400
HERE, SERVER = Address("here", "https://here.test"), Login("https://here.test", b"", "")
CLAIM = Claim(Rights("view"), DAY, version="v1", uid="first")


def healthy(grant="tool", claim=CLAIM):
    """Returns a source, and its one account, whose token is an hour old and delivered."""
    source = AccountSource(
        "fleet/prod-kubeconfig",
        "system/credhealer",
        "us",
        is_ready=True,
        address=HERE,
        anonymous_login=SERVER,
    )
    usual, _ = source.service_accounts_for(grant, "kube-system")
    token = AccountToken("token", usual, DAY, NOW.wall + DAY - 3600)
    held = HeldToken(
        token, NOW.wall + DAY / 2 - 3600, DAY, state=TokenState.WORKS, delivered_at=NOW.monotonic - 3600
    )
    tracked = Tracked(usual, HERE, "uid", claim.uid, claim.version, is_in_status=True)
    account = Account(grant, claim=claim, is_on_hold=False, tracked=[tracked], held=held)
    account.audit_at, source.accounts[grant] = NOW.monotonic + 60, account
    return source, account


def with_provider(source, is_in_secret=True, ends_in=600, age=0, **state):
    sign_in = SignIn(SERVER.with_token("provider"), HERE, NOW.wall + ends_in)
    source.provider = ProviderLogin(sign_in, NOW.monotonic - age, is_in_secret, **state)
    return source.provider


def found(account, **marks):
    return Found(account.tracked[0].service_account, True, "uid", "1", NOW.wall - DAY, Marks(**marks))


def later(seconds):
    return Now(NOW.wall + seconds, NOW.monotonic + seconds)

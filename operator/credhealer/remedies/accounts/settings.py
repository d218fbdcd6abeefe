"""The flags of `credhealer run` that are about accounts in workload clusters."""

from pydantic import BaseModel, ConfigDict

from credhealer.core.api.selectors import Selector
from credhealer.core.facts import TokenType

# Seconds for which running clients may go on using a token after it has left the Secret. The kubelet takes up
# to 90 s to update a mount, and client-go rereads a token file within another 60 s.
DRAIN = 150.0
# Seconds. The TokenRequest API refuses to issue a token with a shorter life.
SHORTEST_TOKEN_LIFE = 600


class AccountSettings(BaseModel):
    """`credhealer run --help` describes each."""

    model_config = ConfigDict(frozen=True)

    account_namespace: str
    issue_tokens: bool
    issue_selector: Selector
    issued_token_life: float
    issued_token_type: TokenType
    issued_token_drain: float
    grants: bool
    self_renewal: bool
    self_renewal_token_life: float

    @property
    def makes_accounts(self) -> bool:
        return self.issue_tokens or self.grants

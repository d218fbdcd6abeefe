"""Recognises what scripts and templates store by mistake in the place of a token."""

import re

MISSING_VALUE = (
    "The token is a word such as null, which a script writes for a value that is missing. Check the field "
    "that the script reads. For example, a ServiceAccount has no token Secret unless you create one."
)
# The last three are the word null in base64, with and without a line break, and decoded as base64.
_NOTHING = (
    r"(?i:null|nil|none|undefined|false|<nil>|<no value>|<none>)|\[]|\{}|bnVsbA==|bnVsbAo=|\ufffd{1,2}e"
)
_PLACEHOLDER = (
    r"\$\{.*\}|\$\(.*\)|\$[A-Za-z_]+|\{\{.*\}\}|<.*>|__[A-Z_]+__"
    r"|(?i:change[-_]?me|replace[-_]?me|your[-_]token([-_]here)?)"
)
_MISTAKES = {
    _NOTHING: MISSING_VALUE,
    r"\*+|[xX]{3,}|DATA\+OMITTED|(?i:[\[(]?(redacted|masked|hidden|sensitive( value)?)[\])]?)": (
        "The token was masked, as it is in a CI log and by kubectl config view. Take it from its source, or "
        "export the kubeconfig again with kubectl config view --raw."
    ),
    _PLACEHOLDER: (
        "The token is a placeholder. Render the template, or set the variable, before you store it."
    ),
    r"""b?(".*"|'.*')""": "The token is in quotes, as jq prints it without -r. Store it without them.",
    # How `eyJhbGci` and the EKS prefix begin in base64.
    r"(ZXlKaGJHY2|azhzLWF3cy12MS).*": (
        "The token is still base64, as it was in the Secret that it came from. Decode it once."
    ),
}
_PATTERNS = [(re.compile(pattern), message) for pattern, message in _MISTAKES.items()]


def script_mistake(token: str) -> str | None:
    """Returns what is wrong and what to do, if the text is not a token at all."""
    return next((message for pattern, message in _PATTERNS if pattern.fullmatch(token)), None)


def stray_ending(signature: str) -> str | None:
    """Returns what is wrong and what to do, if a shell has left characters after a JWT's signature."""
    if signature.endswith(("%", "\\n", '"', "'")):
        return "The token ends in a stray %, quote or \\n, which a shell has added. Remove that."
    return None

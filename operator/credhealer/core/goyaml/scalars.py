"""What a YAML scalar means to Kubernetes' Go libraries, whose dialect is neither YAML 1.1 nor 1.2."""

import binascii
import math
import re

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.title(), word.upper())]


_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys(_spellings(".inf", "+.inf", "-.inf"), math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"([-+]?)(?:0[bB]([01]++)|0[oO]?([0-7]++)|0[xX]([0-9a-fA-F]++)|(0|[1-9][0-9]*+))")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
# Any run of digits that is longer overflows a float, unless it is padding.
_LONGEST_NUMBER = 1024
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "null": (type(None),),
}


def plain(text: str) -> Scalar:
    """The value of a scalar that has no quotes and no tag."""
    if len(text) <= len("false") and text in _WORDS:
        return _WORDS[text]
    if text[0] in _NUMBER_STARTS and len(text) <= _LONGEST_NUMBER:
        return _number(text)
    return text


def _number(text: str) -> Scalar:
    digits = text.replace("_", "")
    if text[0] == "." and re.search(r"(?<![0-9])_|_(?![0-9])", text):
        return text
    if match := _INTEGER.fullmatch(digits):
        group = match.lastindex or 0
        integer = int(match[1] + match[group], {2: 2, 3: 8, 4: 16, 5: 10}[group])
        if -(2**63) <= integer < (2**63 if match[1] else 2**64):
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def tagged(tag: str, text: str) -> Scalar:
    """The value of a scalar with a tag. Raises ValueError if it is not what the tag says."""
    kind = tag.removeprefix(_STANDARD_TAG) if tag.startswith(_STANDARD_TAG) else ""
    if kind == "binary":
        return base64_bytes(text).decode(errors="replace")
    if kind == "timestamp" and not re.match(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}", text):
        raise ValueError
    if kind not in _TAGGED_TYPES:
        return text
    value = plain(text)
    if type(value) not in _TAGGED_TYPES[kind]:
        raise ValueError
    return value


def base64_bytes(text: str) -> bytes:
    """Decodes as Go does: line breaks are skipped, and padding is required. Raises ValueError."""
    if "\n" in text or "\r" in text:
        text = text.replace("\n", "").replace("\r", "")
    if len(text) % 4 or text.endswith("==="):
        raise ValueError
    return binascii.a2b_base64(text, strict_mode=True)

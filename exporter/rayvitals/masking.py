"""Makes text from logs safe to store, send and print. Standard library only: the probe uses it."""

import re

MASK = "***"

# Every repeat before a delimiter is bounded, so that a long line costs linear time.
_NAME = (
    r"(?:password|passwd|passphrase|secret|token|credentials?|signature|cookie"
    r"|(?:api|access|secret|private|account|auth|license)[_-]?key(?:[_-]?id)?)"
)
_VALUE = r"""(?:\\?"[^"\n]{1,4096}"|'[^'\n]{1,4096}'|["']?[^\s"'&,;]+)"""
_AFTER_A_LABEL = (
    re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)"),
    re.compile(r"(://)[\w-]{20,1024}(?=@)"),
    re.compile(
        r"""(?i)(authorization\\?["']?[ \t]?[:=][ \t]?\\?["']?(?:(?:bearer|basic|token) )?)[^\s"']+"""
    ),
    re.compile(r"(?i)(\bbearer )[\w.~+/=-]{12,}"),
    re.compile(rf"(?i)(--[\w-]{{0,40}}{_NAME} +)(?!-){_VALUE}"),
    re.compile(
        rf"""(?i)((?:{_NAME}|[?&]sig|_pwd|_pass)\\?["']?[ \t]{{0,4}}[:=][ \t]{{0,4}})(?![:=]){_VALUE}"""
    ),
)
_BY_SHAPE = re.compile(
    r"\b(?:(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AIza|pypi-|wandb_v1_|ya29\.)[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,512}\.[\w-]{8,}(?:\.[\w-]*)?)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def mask(text: str) -> str:
    """Hides tokens, keys and passwords."""
    text = _BY_SHAPE.sub(MASK, text)
    for pattern in _AFTER_A_LABEL:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def printable(text: str) -> str:
    """Drops colours, and escapes lone surrogates and all control characters but newline and tab."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), _COLOUR.sub("", text))


def excerpt(line: str, around: int = 0, limit: int = 400) -> str:
    """A masked part of the line that holds the position `around`."""
    # Masked before it is cut: a cut could part a secret from its label.
    whole = mask(_COLOUR.sub("", line)).strip()
    if len(whole) > limit:
        start = max(0, min(around - limit // 3, len(whole) - limit))
        before, after = "..." if start else "", "..." if start + limit < len(whole) else ""
        whole = before + whole[start : start + limit] + after
    return printable(whole)

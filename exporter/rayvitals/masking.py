"""Makes text from logs safe to store, send and print. Standard library only: the probe uses it."""

import re

MASK = "***"

# Every repeat before a delimiter is bounded, so that a long line costs linear time.
_NAME = (
    r"(?:password|passwd|passphrase|secret|token|credentials?|signature|cookie"
    r"|(?:api|access|secret|private|account|auth|license|encryption|signing|subscription"
    r"|openai|anthropic|wandb)[_-]?key(?:[_-]?id)?)"
)
#: Python may put a letter before a quote, and each further repr puts backslashes there.
_QUOTE = r"""\\{0,7}["']"""
_OPEN = rf"[bruf]{{0,2}}{_QUOTE}"
_STRING = r"""[bruf]{0,2}\\{0,7}(?:"{1,3}(?:\\"(?=\w)|[^"\n]){1,4096}"|'{1,3}(?:\\'(?=\w)|[^'\n]){1,4096}')"""
_VALUE = rf"""(?:(?:\w{{1,40}}\(|\[)?{_STRING}|(?:{_OPEN})?[^\s"'&,;]+)"""
#: Between a name and its value, as in `a=1`, `'a': 1`, `env['a'] = 1` and `a: str = 1`.
_IS = rf"(?:{_QUOTE}\]?)?(?:: str(?= =))?[ \t]{{0,4}}[:=][ \t]{{0,4}}(?![:=])"
_NEXT_ITEM = rf"{_QUOTE}, ?"
#: Between the words of a command, in a shell or in a list.
_NEXT_WORD = rf"(?: {{1,40}}|{_NEXT_ITEM})"
_SCHEME = r"(?:(?:bearer|basic|token) )?"
_AFTER_A_LABEL = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}(?=@)",
        r"(://)[\w-]{20,1024}(?=@)",
        rf"""(authorization(?:{_IS}(?:{_OPEN})?|{_NEXT_ITEM}{_OPEN}(?=\w{{5,6}} )){_SCHEME})[^\s"']+""",
        r"(\bbearer )[\w.~+/=-]{12,}",
        rf"""(--[\w-]{{0,40}}{_NAME}{_NEXT_WORD})(?!(?:{_QUOTE})?-){_VALUE}""",
        rf"((?:{_NAME}|[?&](?:sig|key)|_pwd|_pass){_IS}){_VALUE}",
        # The shell's PWD is a folder. In a connection string, it is the password.
        rf"(\bpwd{_IS})(?!(?:{_QUOTE})?(?:[/~]|[a-z]:\\))(?:\{{[^}}\n]{{1,256}}\}}|{_VALUE})",
        # Most keys name a column or a metric: SORT_KEY=loss. A secret one is no plain word.
        rf"""((?-i:[A-Z\d]_KEY){_IS})(?!(?:{_QUOTE})?(?-i:[a-z_./]{{1,32}})(?![\w+=-])){_VALUE}""",
        rf"([a-z]_key{_IS})(?=(?:{_OPEN})?(?=[a-z]{{0,40}}\d)[a-z\d]{{20}}){_VALUE}",
        # Objects and pairs, as their reprs and the lines of a traceback show them.
        rf"(\b(?-i:Secret(?:Str|Bytes)?)\((?:\w{{1,20}}=)?){_STRING}",
        rf"(\blogin\((?:key=)?){_STRING}(?![, ]{{1,2}}{_OPEN})",
        rf"((?:auth{_IS}|(?:basic|digest|proxy)auth|\blogin)\({_OPEN}[^\"'\n]{{0,256}}{_NEXT_ITEM}){_STRING}",
        rf"(\({_OPEN}(?:password|[\w-]{{0,40}}-{_NAME}|(?-i:[A-Z\d_]{{1,40}}_(?=[A-Z]))(?:{_NAME}|key))"
        rf"{_NEXT_ITEM}){_STRING}",
        rf"((?:{_NAME}|_key){_NEXT_ITEM}{_QUOTE}value{_IS}){_STRING}",
        # Commands whose flag does not say that it takes a secret.
        rf"(\bcurl\b.{{0,500}}?[ \"'](?:-u|--(?:proxy-)?user)(?:=|{_NEXT_WORD})?"
        rf"""(?:{_QUOTE})?[^\s:"']{{0,256}}:)[^\s"']+""",
        rf"((?:\bsshpass|\bdocker{_NEXT_WORD}(?:{_QUOTE})?login\b.{{0,200}}?)"
        rf"{_NEXT_WORD}(?:{_QUOTE})?-p{_NEXT_WORD}){_VALUE}",
        rf"(\bwandb{_NEXT_WORD}(?:{_QUOTE})?login{_NEXT_WORD}(?:{_QUOTE})?(?:--relogin )?)[\w-]{{20,}}",
        # Whoever has a webhook's address can post to it. requests prints the path apart from the host.
        r"(hooks\.slack\.com/\w{1,20}/|/services/(?=(?-i:T[A-Z\d]{2,20}/B))|/api/webhooks/|/webhookb2/"
        r"|/bot/v2/hook/|/bot(?=\d{6,12}:)|/(?:web)?hooks?/(?=[a-z\d-]{20}))[\w/@:.-]+",
    )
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
        text = pattern.sub(lambda found: found[1] + MASK, text)
    return text


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Drops colours, and escapes lone surrogates and all control characters but newline and tab."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), without_colours(text))


def excerpt(line: str, around: int = 0, limit: int = 400) -> str:
    """A masked part of the line that holds the position `around`."""
    # Masked before it is cut: a cut could part a secret from its label.
    whole = mask(without_colours(line)).strip()
    if len(whole) > limit:
        start = max(0, min(around - limit // 3, len(whole) - limit))
        before, after = "..." if start else "", "..." if start + limit < len(whole) else ""
        whole = before + whole[start : start + limit] + after
    return printable(whole)

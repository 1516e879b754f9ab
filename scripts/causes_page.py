"""Writes docs/causes.md from the table of causes and the rules: python scripts/causes_page.py"""

from pathlib import Path

from rayvitals.causes import Blame, Cause, Family
from rayvitals.rules.rule import Rule
from rayvitals.sources.rule_files import load_rulebook

PAGE = Path(__file__).parent.parent / "docs" / "causes.md"
_HEAD = """# Causes

Every cause, with its advice and the [rules](rules.md) that find it in text. A rule's own advice, where
it has any, replaces the cause's. `python scripts/causes_page.py` writes this page from the table in
`causes.py` and from the rules.
"""


def _row(rule: Rule) -> str:
    example = " ".join(rule.examples[0].split()).replace("|", "\\|")
    own = "" if rule.advice == rule.cause.advice else _escaped(rule.advice)
    return f"| `{rule.id}` | `` {example} `` | {own} |"


def _escaped(text: str) -> str:
    return text.replace("*", "\\*").replace("~", "\\~").replace("|", "\\|")


def _description(cause: Cause) -> str:
    sentences = [cause.meaning]
    if cause.blame is Blame.HOST:
        sentences.append("It speaks against the host.")
    if cause.alert:
        sentences.append(f"Its alert is [{cause.alert}](runbooks.md#{cause.alert.lower()}).")
    else:
        sentences.append("It fires no alert.")
    return " ".join(sentences)


def page() -> str:
    rulebook, _ = load_rulebook()
    parts = [_HEAD]
    for cause in sorted(Cause, key=lambda cause: list(Family).index(cause.family)):
        parts.append(f"## {cause}\n\n{_description(cause)}\n\n{_escaped(cause.advice)}\n")
        if rows := [_row(rule) for rule in rulebook.rules if rule.cause is cause]:
            parts.append("\n".join(["| Rule | Example | Advice |", "|---|---|---|", *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

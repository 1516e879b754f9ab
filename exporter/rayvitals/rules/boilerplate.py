"""Text that names failures without reporting one: guesses, advice and source code."""

_STRING = r"""[fr]?(?:"[^"]*"?|'[^']*'?)"""

#: A match that starts inside one of these is no evidence.
BOILERPLATE = (
    # Ray's guesses, in all their wordings.
    r"\(1\) The process is killed by SIGKILL by OOM killer[^.]*",
    r"\(2\) ray stop --force is called",
    r"\(3\) The worker (?:is )?crashed unexpectedly due to[^.]*",
    r"(?:Some common causes include|Possible reasons include)[^.]*",
    r"\(\d\) (?:raylet (?:crashes|has lagging)|SIGKILL by the user|the (?:process|worker) (?:was killed"
    r"|crashed))[^.]*",
    r"This (?:can|could|may|might) (?:happen|be caused|be due|occur|mean|indicate)[^.]*",
    r"(?:It is possible that|A common cause is|If (?:you|this|the) (?:see|get|encounter|error|is)\b)[^.]*",
    r"\((?:e\.g\.|for example|such as)[^)]*",
    r"\b(?:to (?:avoid|prevent)|in case of|(?:may|might|can|could) (?:cause|lead to|result in))\b[^.:,]*",
    r"\bCheck whether[^.]*",
    rf"\bgrep(?: -\S+)* +(?:{_STRING}|\S+)",
    # A question in a model's prompt, and the name of a test.
    r'"[^"]*\?"',
    r"\.py::\w+(?:::\w+)*(?:\[[^\]]*)?",
    # Source code, in a traceback or around a pasted log.
    rf"\braise [\w.]+(?:\( *(?:{_STRING})?)?",
    rf"\b(?:print|log|warn|warning|error|info|debug|exception|raises"
    rf"|skip|search|match|startswith)\( *{_STRING}",
    rf"{_STRING} (?:not )?in (?:str\(|repr\(|e\b|err|exc|msg|message|line)",
    r"(?-i:\bexcept \(?[\w., ]+\)?(?: as \w+)?:)",
    r"(?-i:\w = [(\[][\w., ]+[)\]])",
    r"\b(?:name|attribute) '\w+'",
    r"\S +# [\w ,'-]*(?:ray\.exceptions\.\w+)?",
    r"(?-i:^[ \t]*(?:# |>>> |assert |if .*:$|elif |def |class \w+[(:]|import |from [\w.]+ import ).*)",
    r"""^[ \t]+f?"[^"]*"[,)]?$""",
    r"\b(?:isinstance|pytest\.raises|retry_exceptions ?=|TORCH_CHECK)[(\[ ][^)\]]*",
)

#: On a line with one of these, the program has dealt with the error.
HANDLED = (
    r"\b(?:falling|fall|falls|fell) back\b",
    r"\bskipping (?:this |the )?(?:batch|step|sample)",
    r"\b(?:retrying|trying again) with\b",
    r"\b(?:reducing|halving) (?:the )?batch",
    r"this (?:warning|message|error) can be (?:safely )?ignored|\(ignored\)|, ignoring\b|\bnon-?fatal\b",
    r"this is not a failure|The caller indicates that this is not",
)

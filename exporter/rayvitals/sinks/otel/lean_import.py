"""Imports `requests` without the libraries with which it guesses a text's encoding, which take 2.5 MB."""

import importlib
import sys
import warnings
from contextlib import suppress

_GUESSERS = ("charset_normalizer", "chardet")


def import_requests() -> None:
    """OTLP's answers are bytes, so nothing is lost. Anyone else may still import those libraries."""
    hidden = [name for name in _GUESSERS if name not in sys.modules]
    # Python refuses to import a module whose entry is None.
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        # Before 2.32 it cannot do without them, and is left to be imported as usual.
        with warnings.catch_warnings(), suppress(ImportError):
            warnings.simplefilter("ignore")
            importlib.import_module("requests")
    finally:
        for name in hidden:
            del sys.modules[name]

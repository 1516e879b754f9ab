"""Patches modules as they are imported, before anything can re-export their names.

The file's name matters: `warnings` and `logging` skip the frames of a file whose name holds "importlib" and
"_bootstrap". So a module that warns about its own import still points at the job's line.
"""

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rayvitals.probe import background

#: An object, the name of one of its attributes, and the new value.
Replacement = tuple[object, str, object]
Patch = Callable[[Any], Iterable[Replacement] | None]


class _ImportWatch:
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # Another hook of this kind may ask every finder in turn, us included.
        if name not in self.patches or name in self.searching:
            return None
        try:
            self.searching.add(name)
            finders = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec, self.patches[name])  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, spec: ModuleSpec, patches: list[Patch]) -> None:
        self.spec = spec
        self.loader: Any = spec.loader
        self.patches = patches

    def __getattr__(self, name: str) -> Any:
        # Not `self.loader`, which would come back here for ever while a copy is being made.
        return getattr(self.__dict__.get("loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        for patch in self.patches:
            for owner, name, value in patch(module) or ():
                setattr(owner, name, value)


def _on_our_thread(patch: Patch, module: ModuleType) -> Iterable[Replacement]:
    replacements: list[Replacement] = []
    # Only if they are ready in time: a name that changes after it was re-exported cannot be pickled.
    return replacements if background.run(lambda: replacements.extend(patch(module) or ())) else ()


_watch = _ImportWatch()


def after_import(name: str, patch: Patch, on_our_thread: bool = True) -> None:
    """A module that is already imported is left alone. A patch on the job's thread must never raise."""
    apply: Patch = (lambda module: _on_our_thread(patch, module)) if on_our_thread else patch
    _watch.patches.setdefault(name, []).append(apply)
    if _watch not in sys.meta_path:
        sys.meta_path.insert(0, _watch)

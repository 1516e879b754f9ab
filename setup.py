"""What pyproject.toml cannot say: the optional C handler, and the .pth file at the top of site-packages."""

import os
import sys

from setuptools import Extension, setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

# Sorts after "__editable__*.pth" and "easy-install.pth", which may be what makes the package importable.
PTH = os.path.join("exporter", "rayvitals.pth")


class BuildWithPth(build_py):
    def run(self) -> None:
        super().run()
        self.mkpath(self.build_lib)
        self.copy_file(PTH, self.build_lib)


class EditableWithPth(editable_wheel):
    def _run_build_commands(self, dist_name, unpacked_wheel, *rest):
        self.copy_file(PTH, str(unpacked_wheel))
        return super()._run_build_commands(dist_name, unpacked_wheel, *rest)


last_words = Extension(
    "rayvitals.probe._last_words",
    ["exporter/rayvitals/probe/_last_words.c"],
    depends=["exporter/rayvitals/probe/_children.h"],
    optional=True,
    py_limited_api=True,
)

setup(
    ext_modules=[] if sys.platform == "win32" else [last_words],
    cmdclass={"build_py": BuildWithPth, "editable_wheel": EditableWithPth},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)

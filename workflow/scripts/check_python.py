"""A build hook that stops `pip install` on an unsupported Python and names the remedy."""

import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.specifiers import SpecifierSet


class PythonVersionHook(BuildHookInterface):
    def initialize(self, version: str, build_data: "dict[str, Any]") -> None:
        supported = SpecifierSet(self.metadata.core.requires_python)
        if platform.python_version() not in supported:
            required = next(bound.version for bound in supported if bound.operator == ">=")
            raise SystemExit(
                f"dynacomp needs Python {required}, and this is {platform.python_version()}. "
                f"uv can fetch it: run `pip install uv`, `uv venv --seed --python {required}` and "
                "`source .venv/bin/activate`, then repeat this command. "
                f"With conda: `conda create -n dynacomp python={required}`."
            )

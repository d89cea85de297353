"""The examples in the library's docstrings give the output that they show."""

import doctest
from importlib import import_module

import pytest

from studies import PROJECT

SOURCE_ROOT = PROJECT / "workflow"
# Unlike `--doctest-modules`, this imports no module without an example, such as the GPU kernels.
MODULE_NAMES = [
    ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE_ROOT.glob("dynacomp/**/*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_pass(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(
        import_module(module_name), verbose=False, optionflags=doctest.ELLIPSIS
    )
    assert results.attempted > 0
    assert results.failed == 0

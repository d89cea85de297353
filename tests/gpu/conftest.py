"""Run the kernels on a GPU if there is one, and otherwise in Triton's interpreter."""

import os
from importlib.util import find_spec

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported

if find_spec("triton") is None:
    collect_ignore_glob = ["test_*.py"]
elif os.environ.get("TRITON_INTERPRET") == "1":
    import triton.language as tl

    # The formulas call these as methods, which the compiler supports but the interpreter does not.
    for name in ("exp", "sqrt", "sigmoid"):
        setattr(tl.tensor, name, lambda x, name=name: getattr(tl, name)(x))

    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    original_create_splat = InterpreterBuilder.create_splat

    def create_splat(builder, block_type, scalar):
        """Broadcast a boolean `scalar` as a boolean.

        The interpreter labels a comparison's result with the type of its operands, so a scalar
        mask is broadcast as int32, which Triton 3.9's loads and stores reject.
        """
        if scalar.data.dtype == bool:
            scalar = TensorHandle(scalar.data, tl.int1)
        return original_create_splat(builder, block_type, scalar)

    InterpreterBuilder.create_splat = create_splat

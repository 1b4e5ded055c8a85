"""The Triton kernel compiles for real cards. The backend fixture runs it in the other tests."""

import re

import pytest
from processes import run_python

pytest.importorskip("triton")

COMPILE = """
import sys
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from nlgrad.torch.gpu_kernel import BLOCK, WARPS, step_blocks

capability, dtype = int(sys.argv[1]), sys.argv[2]
constants = {"dtype": tl.dtype(dtype), "block_size": BLOCK, "version": 0}
real = "fp64" if dtype == "fp64" else "fp32"
signature = {"owners": "*i32", "tensors": "*i64", "groups": f"*{real}", "seed_offset": "*i32"}
if dtype == real:
    constants["seed_offset"] = None
signature |= dict.fromkeys(constants, "constexpr")
source = triton.compiler.ASTSource(step_blocks, signature, constants)
kernel = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": WARPS})
assert kernel.asm["cubin"]
print(kernel.asm["ptx"])
"""


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32", "fp64"])
@pytest.mark.parametrize("capability", [80, 90])
def test_compiles_with_wide_accesses(capability, dtype, tmp_path):
    ptx = run_python(COMPILE, capability, dtype, env={"TRITON_CACHE_DIR": str(tmp_path)})
    assert f".target sm_{capability}" in ptx
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global\.(v4\.b32|v2\.b64)", ptx)

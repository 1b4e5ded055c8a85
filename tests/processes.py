"""Run test code in a new interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(code, *arguments, env=None, timeout=180):
    """Return what the code prints. Triton's interpreter is off unless env turns it on."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "TRITON_INTERPRET": "0", **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()

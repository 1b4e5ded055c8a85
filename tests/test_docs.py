"""The manual's code runs, and prints what it says."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "optimizer.md"


def test_optimizer_page(capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == 3
    assert all(f"# {line}\n" in code for line in printed)

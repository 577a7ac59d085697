"""The programs in the manual run as they stand."""

import re
from pathlib import Path

import pytest
from conftest import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
# What each block prints, in the order of the page.
PRINTED = [
    "Git is the lock",
    "[{'town': 'Oslo', 'letters': 4",
    "Chapter 3",
    "Done: Weigh both cases",
    "waits",
]


def blocks():
    page = (ROOT / "docs/python.md").read_text()
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


@pytest.mark.parametrize(
    ("block", "printed"),
    list(zip(blocks(), PRINTED, strict=True)),
    ids=range(len(PRINTED)),
)
def test_a_block_prints_what_it_should(program, block, printed):
    # Later blocks go on from the first one's opening.
    opening = "import gitcrew\nqueue = gitcrew.Queue()\nworker = gitcrew.Worker(queue, 'py')\n"
    process = program(block if "import gitcrew" in block else opening + block)
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == 0, stderr
    assert printed in stdout

"""The user docs, and the pipeline files and parts of them that they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
BLOCKS = [
    block
    for page in sorted(PAGES)
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
]

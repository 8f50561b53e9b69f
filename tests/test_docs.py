"""The docs against the product."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from pages import BLOCKS, PAGES, ROOT
from ruamel.yaml import YAML

from textmill import Pipeline
from textmill.cli.main import main
from textmill.spec.reference import json_schema, reference_page

EXAMPLES = [path.read_text() for path in sorted(ROOT.glob("examples/*/*.yaml"))]


def test_the_generated_files_are_current():
    assert json.loads((ROOT / "pipeline.schema.json").read_text()) == json_schema(), (
        "run `make reference`"
    )
    assert (ROOT / "docs/reference.md").read_text() == reference_page(), "run `make reference`"


@pytest.mark.parametrize("text", [*BLOCKS, *EXAMPLES], ids=lambda text: text[:30])
def test_each_pipeline_file_loads_and_fits_the_schema(project, text):
    # Editors read YAML 1.2, in which 5e-4 is a number.
    keys = YAML(typ="safe").load(text)
    rest = {
        "name": "p",
        "task": "embed" if "match:" in text else "classify",
        "model": "m",
        "train": {"from": "a"},
    }
    whole = keys if "name" in keys else rest | keys
    jsonschema.validate(whole, json_schema())
    Pipeline.load(project.write("pipeline.yaml", yaml.safe_dump(whole)))


@pytest.mark.parametrize(
    "wrong",
    [{"trian": {}}, {"task": "guess"}, {"train": {"from": "a", "epochs": 0}}, {"score": "a"}],
)
def test_the_schema_marks_mistakes(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"name": "p", "task": "tag", "model": "m"} | wrong, json_schema())


def test_each_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in titles]
            assert not anchor or anchor in anchors, (page, target, anchor)


def test_the_readme_shows_the_demos_file():
    assert yaml.safe_load(
        re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    ) == yaml.safe_load((ROOT / "examples/demo/pipeline.yaml").read_text())


def test_the_version_and_completion(capsys):
    assert main(["--version"]) == 0 and re.fullmatch(r"\d+\.\d+\.\d+\n", capsys.readouterr().out)
    assert main(["completion", "bash"]) == 0
    script = capsys.readouterr().out
    function = re.search(r"complete .*-F (\w+)", script)[1]
    line = (
        f'{script}\nCOMP_WORDS=(textmill rep); COMP_CWORD=1; {function}; echo "${{COMPREPLY[@]}}"'
    )
    assert subprocess.check_output(["bash"], input=line, text=True) == "report\n"

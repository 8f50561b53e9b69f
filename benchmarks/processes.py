"""Whole processes: a night beside scripts that score a CSV file, the quick commands, and export."""

import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import cases
import harness
import timing
import tuning

from textmill import Pipeline
from textmill.models.folder import STUDENT

ROUNDS = 3


def night(name: str, texts: list[str], rivals: list[str], rounds: int) -> list[list[str]]:
    """textmill also ingests, finds what is new, checks a sample against fp32, and publishes."""
    case, (pipeline, for_peers) = cases.CASES[name], cases.prepare(name)
    harness.reach(pipeline, "score")
    settings = tuning.tuned(for_peers, case.data().earlier[: case.timed_rows // 2])
    with tempfile.TemporaryDirectory() as temporary:
        harness.write_texts(source := Path(temporary, "new.csv"), texts)

        def script(kind: str, chosen: dict) -> float:
            arguments = [kind, for_peers, json.dumps(chosen), source, Path(temporary, "out.csv")]
            return harness.measure_process(Path(__file__).with_name("peers.py"), *arguments).seconds

        def ours(fidelity: str) -> float:
            folder = Path(temporary, "night")
            shutil.copytree(pipeline.path.parent, folder, ignore=shutil.ignore_patterns("peers-*"))
            shutil.copy(source, folder / "in")
            copy = Pipeline.load(folder / "pipeline.yaml")
            with copy.store.commit() as manifest:
                # This is all that a version exported at `high` lacks.
                if fidelity == "high":
                    manifest.version(manifest.live).engines.remove(STUDENT)
            # Otherwise the first commit would wait for the copy to reach the disk.
            os.sync()
            seconds = harness.command_seconds("score", copy.path)
            assert copy.status().predictions == pipeline.status().predictions + len(texts)
            assert (copy.status().engine == STUDENT) == (fidelity == "fast")
            shutil.rmtree(folder)
            return seconds

        contenders = {f"a script with {each}": partial(script, *settings[each]) for each in rivals}
        own = {f"textmill `{each}`": partial(ours, each) for each in ("high", "fast")}
        times = timing.medians_in_turns(contenders | own, rounds)
    title = f"{case.title}, {len(texts):,} rows"
    return [
        [
            title * (not place),
            each,
            f"{time:.2f}",
            *(f"{time / times[o]:.2f}" * (each not in own) for o in own),
        ]
        for place, (each, time) in enumerate(times.items())
    ]


def quick_commands() -> list[list[str]]:
    file = cases.prepare("banking77")[0].path
    query = "select prediction, count(*) from predictions group by 1"
    commands = {"--help": [], "plan": [file], "status": [file], "sql": [file, query]}
    contenders = {
        name: partial(harness.command_seconds, name, *rest) for name, rest in commands.items()
    }
    times = timing.medians_in_turns(contenders, 3 * ROUNDS)
    return [[f"`textmill {name}`", f"{time:.2f}"] for name, time in times.items()]


def export_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        harness.write_texts(Path(folder, "texts.csv"), cases.sst2().earlier)
        sections = {"sources": {"texts": "texts.csv"}, "score": {"from": "texts"}}
        file = harness.write_pipeline(Path(folder), model=harness.SST2_MODEL, **sections)
        harness.command_seconds("score", file)
        return Pipeline.load(file).sql("from runs where stage = 'export'")["seconds"][0].as_py()


def small_night() -> list[list[str]]:
    # Like the earlier rows, as on most nights. A drift alarm would add the review queue.
    texts = [f"{text} ." for text in cases.sst2().earlier[-100:]]
    return night("sst2", texts, [tuning.LIBRARY, tuning.DYNAMIC], ROUNDS)


def large_night() -> list[list[str]]:
    # There are not enough real rows, so they come with several endings.
    aside = [text for text, _ in cases.banking77().aside]
    endings = [
        "",
        " Thanks.",
        " Thank you.",
        " Please help.",
        " Regards.",
        " Any idea?",
        " Cheers.",
    ]
    texts = list(dict.fromkeys(text + ending for ending in endings for text in aside))[:20_000]
    return night("banking77", texts, [tuning.LIBRARY, tuning.DYNAMIC, tuning.OPENVINO], rounds=1)


if __name__ == "__main__":
    nights = small_night() + large_night()
    timing.print_table(["night", "contender", "seconds", "× `high`", "× `fast`"], nights)
    export = ["Export of DistilBERT at `high`, imports included", f"{export_seconds():.0f}"]
    timing.print_table(["what", "seconds"], [*quick_commands(), export])

"""Calibration, `min_precision`, baselines and label issues on Banking77. Nothing is timed."""

import random

import harness
import timing

from textmill import Pipeline

FLIPPED_SHARE, LOOKED_AT_SHARE, PRECISION = 0.05, 0.07, 0.98


def pipeline_for(name: str, rows: list[tuple], train: dict, **keys: object) -> Pipeline:
    folder = harness.work_folder() / name
    harness.write_rows(folder / "train.csv", ["text", "category", "flipped"], rows)
    sources = {"labelled": "train.csv", "test": str(harness.data_file("banking77/test.csv"))}
    keys |= {"sources": sources, "train": {"from": "labelled", "test": "test", **train}}
    return Pipeline.load(
        harness.write_pipeline(
            folder, name="banking77", model=harness.MINILM, label="category", **keys
        )
    )


def default_model(rows: list[tuple[str, str]]) -> None:
    score = {"from": "test", "min_precision": PRECISION}
    pipeline = pipeline_for("trust", [(*row, 0) for row in rows], {}, score=score)
    harness.reach(pipeline, "run")
    main, figures = (status := pipeline.status()).standing, status.metrics["test"]
    sure = (
        "select avg((status = 'ok')::int), avg((prediction = category)::int) filter (status = 'ok')"
    )
    share, precision = pipeline.sql(f"{sure} from predictions").to_pylist()[0].values()
    table = [
        [
            f"Accuracy on {status.engine}, with its interval",
            f"{main.value:.2%} ({main.low:.2%} to {main.high:.2%})",
        ],
        *([f"Baseline: {name}", f"{value:.2%}"] for name, value in main.baselines.items()),
        [
            "Calibration error, before and after",
            f"{figures['ece_uncalibrated']:.4f}, {figures['ece']:.4f}",
        ],
        [
            f"`min_precision: {PRECISION}`: rows that are `ok`, and their precision",
            f"{share:.1%}, {precision:.2%}",
        ],
    ]
    timing.print_table(["on the test file", ""], table)


def flipped_labels(rows: list[tuple[str, str]]) -> None:
    rng, labels = random.Random(0), sorted({label for _, label in rows})
    chosen = set(rng.sample(range(len(rows)), round(FLIPPED_SHARE * len(rows))))
    noisy = [
        (text, rng.choice([each for each in labels if each != label]), 1)
        if place in chosen
        else (text, label, 0)
        for place, (text, label) in enumerate(rows)
    ]
    train = {"method": "probe", "test": None}
    pipeline = pipeline_for("flipped", noisy, train, export={"fidelity": "exact"})
    harness.reach(pipeline, "train")
    found = pipeline.sql(
        f"select count_if(rank <= {LOOKED_AT_SHARE * len(rows)}), count_if(probably_wrong), "
        "(select count_if(probably_wrong) from label_issues) "
        "from label_issues join labelled using (text) where flipped = 1"
    )
    top, marked, all_marked = found.to_pylist()[0].values()
    table = [
        [f"Flipped rows in the top {LOOKED_AT_SHARE:.0%}", f"{top / len(chosen):.1%}"],
        ["Flipped rows that are `probably_wrong`", f"{marked / len(chosen):.1%}"],
        ["`probably_wrong` rows that were flipped", f"{marked / all_marked:.1%}"],
    ]
    timing.print_table([f"{len(chosen)} of {len(rows):,} labels flipped", ""], table)


if __name__ == "__main__":
    labelled = [(row["text"], row["category"]) for row in harness.read_rows("banking77/train.csv")]
    flipped_labels(labelled)
    default_model(labelled)

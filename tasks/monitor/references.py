"""The samples that a new version's drift will be measured against."""

from textmill.models.engine import Engine
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.tasks.context import Context
from textmill.tasks.monitor.drift import LEAST_ROWS
from textmill.tasks.monitor.signals import SAMPLE_ROWS, signals_of, with_text
from textmill.warehouse.manifest import Manifest, Part
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace


def stage_references(
    context: Context, workspace: Workspace, manifest: Manifest, scorer: Scorer, engine: Engine
) -> list[Part]:
    """Of the held-out rows in the view `_inputs`, and of the rows that `_to_score` has by now.

    Without the second, rows that always differed from the labelled ones would alarm for ever.
    """
    samples = ["from _inputs where split <> 'train'", "from _to_score"]
    if manifest.drift and manifest.drift.alarms:
        # This version is the answer to those rows.
        drifted = f"select _text_hash::uuid from {workspace.scan(manifest.drift.judged)}"
        samples.append(f"from _to_score where text_hash({context.text_columns}) in ({drifted})")
    parts = []
    for rows in samples:
        texts = workspace.table(
            query("monitor/reference", texts=context.text_columns, rows=rows, limit=SAMPLE_ROWS)
        )
        if len(scored := with_text(texts)) >= LEAST_ROWS:
            outputs = scorer.outputs(engine, text_rows(scored))
            parts.append(workspace.write_table(signals_of(scorer, texts, outputs)))
    return parts

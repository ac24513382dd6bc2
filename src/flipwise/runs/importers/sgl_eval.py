"""sgl-eval: `output-rs<k>.jsonl`, one file for each repeat."""

import re
from pathlib import Path

from flipwise.core.files import json_lines, read_json
from flipwise.core.types import Question
from flipwise.runs.importers.base import Imported, Row, gold_text, only_one, right


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    repeats = sorted(
        (int(match[1]), path) for path in files if (match := re.fullmatch(r"output-rs(\d+)\.jsonl", path.name))
    )
    if not repeats:
        return None
    metrics = only_one((path.parent for _, path in repeats), "runs") / "metrics.json"
    report = read_json(metrics) if metrics.is_file() else {}
    rows = [
        Row(
            Question(str(row["id"]), row["problem"], gold_text(row["expected_answer"])),
            row["generation"] or "",
            right(row.get("symbolic_correct", row.get("is_correct"))),
            gold_text(row.get("predicted_answer")) or None,
            row.get("finish_reason"),
            number,
            reasoning=row.get("reasoning_content"),
            completion_tokens=row.get("num_generated_tokens"),
        )
        for number, (_, path) in enumerate(repeats)
        for _, row in json_lines(path)
    ]
    rows.sort(key=lambda row: (len(row.question.id), row.question.id))  # they are stored as they finished
    imported = Imported("sgl-eval", report.get("name") or "sgl-eval", "sgl-eval", rows, report.get("model"))
    imported.source_settings = {**(report.get("gen") or report.get("generation") or {}), "prompt": report.get("prompt")}
    if report.get("partial") or not report:
        imported.notes.append("sgl-eval reports no finished run, so these answers may lean toward the short ones.")
    return imported

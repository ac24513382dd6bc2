"""EvalScope: `reviews/<model>/*.jsonl`, joined to `predictions/` where those exist."""

from pathlib import Path
from typing import Any

from flipwise.core.files import json_lines, read_text
from flipwise.core.types import Question
from flipwise.runs.importers.base import (
    Imported,
    Row,
    choose,
    files_in,
    gold_text,
    model_output,
    only_one,
    prompt_from,
    right,
)

_USABLE = ("success", "fallback", "degraded")


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    reviews = [path for path in files if path.suffix == ".jsonl" and path.resolve().parent.parent.name == "reviews"]
    if not reviews:
        return None
    folder = only_one((path.parent for path in reviews), "models").resolve()
    outputs, model = folder.parent.parent, folder.name
    benchmarks = [path.stem for path in files_in(outputs / "reports" / model) if path.suffix == ".json"]
    imported = Imported("EvalScope", "", None, [], model, _generation_settings(outputs / "configs/task_config.yaml"))
    tasks = set()
    for path in reviews:
        task = max(
            (name for name in benchmarks if path.stem.startswith(f"{name}_")),
            key=len,
            default=path.stem.rpartition("_")[0],
        )
        tasks.add(task)
        predicted = outputs / "predictions" / model / path.name
        predictions = (
            {row["index"]: row["model_output"] for _, row in json_lines(predicted)} if predicted.is_file() else {}
        )
        latest = {review["index"]: review for _, review in json_lines(path)}
        for index in sorted(latest):
            row = _row(latest[index], path.stem, path.stem.removeprefix(f"{task}_"), metric, imported)
            if row.text is not None:
                model_output(row, predictions.get(index))
            imported.rows.append(row)
    imported.task = "+".join(sorted(tasks))
    return imported


def _generation_settings(path: Path) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.load(read_text(path), yaml.BaseLoader) if path.is_file() else {}
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    stated = config.get("generation_config") or {}
    return {name: stated[name] for name in ("max_tokens", "temperature", "top_p") if isinstance(stated.get(name), str)}


def _row(review: dict[str, Any], stem: str, subset: str, metric: str | None, imported: Imported) -> Row:
    sample = review["sample_score"]
    score = sample["score"]
    # With repeats, `index` counts answers and `group_id` questions.
    identifier = f"{stem}-{review['index'] if sample.get('group_id') is None else sample['group_id']}"
    prompt = prompt_from(review["messages"]) if review.get("messages") else review["input"]
    row = Row(Question(identifier, prompt, gold_text(review["target"]), subset), None)
    row.pass_ = sample.get("generation_index") or 0
    if "generation_index" not in sample and imported.rows and imported.rows[-1].question.id == identifier:
        row.pass_ = imported.rows[-1].pass_ + 1
    if (score.get("status") or "success") not in _USABLE or not score["value"]:
        row.error = f"EvalScope could not score it ({score.get('status')})"
        return row
    usual = [score.get("main_score_name"), "acc", "accuracy"]
    name = imported.metric = imported.metric or choose(score["value"], metric, usual, "metric", imported.notes)
    imported.scorer = f"EvalScope {'acc' if name == 'accuracy' else name}"
    row.text, row.extracted = (score.get("prediction") or "", gold_text(score.get("extracted_prediction")) or None)
    row.correct = right(score["value"].get(name))
    return row

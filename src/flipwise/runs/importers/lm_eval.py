"""lm-evaluation-harness: `samples_*.jsonl`, samples inside the results file, and the layout of 2023."""

import re
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

from flipwise.core.errors import require
from flipwise.core.files import json_rows, lenient_json, read_json
from flipwise.core.types import Prompt, Question
from flipwise.runs.importers.base import Imported, Row, choose, gold_text, head, only_one, prompt_from, right

_SAMPLES = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")
_NOT_METRICS = {"doc_id", "target"}
_SAME_AS_BUILT_IN = {"exact_match,strict-match": "lm-eval-strict", "exact_match,flexible-extract": "lm-eval-flexible"}


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    results = [path for path in files if path.suffix == ".json" and re.match(rb'\W*"results"\s*:\s*\{', head(path))]
    samples = [path for path in files if path.suffix in (".jsonl", ".json") and re.match(rb'\W*"doc_id"', head(path))]
    if not samples and len(files) == 1 and results:  # a results file names its samples by their time
        stamp = results[0].stem.rpartition("_")[2]
        samples = [path for path in results[0].parent.glob("*.jsonl") if stamp in (_stamp(path), "results")]
    if not samples and not results:
        return None

    tasks: dict[str, Iterable[dict[str, Any]]]
    if samples:
        folder, stamp = only_one(((path.parent, _stamp(path)) for path in samples), "runs")
        beside = sorted(folder.glob(f"*_{stamp}.json" if stamp else "results.json"))
        report = read_json(beside[0]) if beside else {}
        tasks = {_task_name(path, report): map(itemgetter(1), json_rows(path)) for path in samples}
    else:
        report = read_json(only_one(results, "runs"))
        require(report.get("samples"), f"{results[0]} holds totals only. Run lm_eval again with --log_samples.")
        tasks = report["samples"]

    imported = Imported("lm-eval", "", None, [], report.get("model_name") or _model(report.get("config") or {}))
    for task, rows in tasks.items():
        _add_task(imported, task, list(rows), metric, filter, several=len(tasks) > 1)
    families = {task.partition("_")[0] for task in tasks}
    imported.task = next(iter(tasks)) if len(tasks) == 1 else "+".join(sorted(families))
    return imported


def _stamp(path: Path) -> str:
    return match[2] if (match := _SAMPLES.fullmatch(path.name)) else ""


def _task_name(path: Path, report: dict[str, Any]) -> str:
    if match := _SAMPLES.fullmatch(path.name):
        return match[1]
    known = [task for task in report.get("results", ()) if path.stem.endswith(f"_{task}")]
    # In 2023 a file was named after the model's arguments, then the task.
    return str(max(known, key=len, default=(re.findall(r"_((?:mmlu|gsm8k)\w*)$", path.stem) or [path.stem])[0]))


def _model(config: dict[str, Any]) -> str | None:
    """Only the name: the other model arguments may hold keys."""
    found = re.search(r"""\b(?:pretrained|model)['"]?(?:=|: ['"])([^,'"]+)""", str(config.get("model_args")))
    return found[1] if found else None


def _add_task(
    imported: Imported, task: str, rows: list[dict[str, Any]], metric: str | None, filter: str | None, several: bool
) -> None:
    filters = list(dict.fromkeys(row.get("filter", "none") for row in rows))
    filter = choose(filters, filter, ["strict-match"], "filter", imported.notes)
    rows = [row for row in rows if row.get("filter", "none") == filter]
    numeric = [key for key, value in rows[0].items() if isinstance(value, int | float) and key not in _NOT_METRICS]
    metric = choose(rows[0].get("metrics") or numeric, metric, ["acc", "exact_match"], "metric", imported.notes)
    rule = f"{metric},{filter}"
    name = (task == "gsm8k" and _SAME_AS_BUILT_IN.get(rule)) or f"lm-eval {rule}"
    imported.scorer = " + ".join(sorted({*(imported.scorer or name).split(" + "), name}))

    for row in rows:
        requests = row["arguments"]
        if isinstance(requests, dict):
            requests = [list(request.values()) for request in requests.values()]
        gold = gold_text(row["target"])
        if isinstance(requests[0][1], dict):
            imported.source_settings |= {f"{task}.{k}" if several else k: v for k, v in requests[0][1].items()}
            text, extracted = row["resps"][0][0], gold_text(row["filtered_resps"][0])
        else:  # one log-likelihood for each continuation
            options = [request[1].strip() for request in requests]
            scores = [float(reply[0]) for reply in row["filtered_resps"]]
            if metric == "acc_norm":
                scores = [score / max(len(option), 1) for score, option in zip(scores, options, strict=True)]
            text = extracted = options[scores.index(max(scores))]
            gold = options[int(gold)] if gold not in options and gold.isdecimal() and int(gold) < len(options) else gold
        subject = task.removeprefix("mmlu_") if several or task.startswith("mmlu_") else None
        question = Question(f"{task}-{row['doc_id']}", _prompt(requests[0][0]), gold, subject)
        imported.rows.append(
            Row(question, text or "", right(row[metric]), None if extracted == "[invalid]" else extracted)
        )


def _prompt(sent: Any) -> Prompt:
    """Chat back ends log their messages as JSON inside a list."""
    return prompt_from(lenient_json(sent[0])) if isinstance(sent, list) and str(sent[0]).startswith("[{") else str(sent)

"""The smallest result of each evaluator: two right answers, of which it scored only the first as right."""

import html
import json
import sys

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

ANSWERS = [(0, "\n1 < 2", 1.0), (1, "2", 0.0)]


def _write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _lm_eval_rows():
    arguments = {"gen_args_0": {"arg_0": "Two?", "arg_1": {"until": ["\n\n"]}}}
    shared = {"target": "2", "arguments": arguments, "filtered_resps": ["2"], "filter": "none", "metrics": ["acc"]}
    return [{"doc_id": i, "resps": [[text]], "acc": score} | shared for i, text, score in ANSWERS]


def lm_eval(folder):
    _write(folder / "samples_sums_2026-01-01T00-00-00.0.jsonl", *_lm_eval_rows())
    _write(folder / "results_2026-01-01T00-00-00.0.json", {"results": {}, "config": {"model_args": "model=m"}})


def lm_eval_inline(folder):
    _write(folder / "all.json", {"results": {}, "samples": {"sums": _lm_eval_rows()}})


def sglang_report(folder):
    blocks = [
        f'<h3>Prompt conversation</h3><div class="message user"><pre>Two?</pre></div><h3>Sampled message</h3>'
        f"<pre>{html.escape(text)}</pre><p>Correct Answer: 2</p><p>Extracted Answer: 2</p><p>Score: {score}</p><hr>"
        for _, text, score in ANSWERS
    ]
    folder.mkdir()
    (folder / "sums_m.html").write_text("<h1>Examples</h1>" + "".join(blocks))


def sglang_raw(folder):
    rows = ({"prompt_id": i, "prompt": "Two?", "output": text, "correct": bool(score)} for i, text, score in ANSWERS)
    _write(folder / "raw.jsonl", *rows)


def sgl_eval(folder):
    shared = {"problem": "Two?", "expected_answer": 2, "predicted_answer": "2", "finish_reason": "stop"}
    rows = ({"id": f"s-{i}", "generation": text, "symbolic_correct": bool(s)} | shared for i, text, s in ANSWERS[::-1])
    _write(folder / "output-rs0.jsonl", *rows)
    _write(folder / "metrics.json", {"name": "sums", "model": "m", "gen": {"temperature": 0}})


_HEADER = {"version": 2, "status": "success", "eval": {"task": "sums", "model": "m"}}


def _output(text):
    return {"choices": [{"message": {"content": text}, "stop_reason": "stop"}], "usage": {"output_tokens": 3}}


def _inspect_samples():
    shared = {"epoch": 1, "input": "Two?", "target": ["2"]}
    return [
        {"id": i, "output": _output(text), "scores": {"match": {"value": "C" if score else "I"}}} | shared
        for i, text, score in ANSWERS
    ]


def inspect_json(folder):
    _write(folder / "log.json", _HEADER | {"samples": _inspect_samples()})


def inspect_archive(folder, samples=None):
    folder.mkdir()
    with zipfile.ZipFile(folder / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(_HEADER))
        for number, sample in enumerate(samples or map(json.dumps, _inspect_samples())):
            archive.writestr(f"samples/{number}_epoch_1.json", sample)


def evalscope(folder):
    shared = {"target": ["2"], "messages": [{"role": "user", "content": "Two?"}]}
    reviews = (
        {"index": i, "sample_score": {"group_id": i, "score": {"value": {"acc": score}, "prediction": text}}} | shared
        for i, text, score in ANSWERS
    )
    _write(folder / "reviews/m/sums_main.jsonl", *reviews)
    _write(folder / "predictions/m/sums_main.jsonl", *({"index": i, "model_output": _output(t)} for i, t, _ in ANSWERS))


def plain(folder):
    tokens = {"token_ids": [5], "top_logprobs": [[[5, -0.1], [6, -2.0]]], "finish_reason": "stop", "pass": 0}
    rows = ({"id": i, "prompt": "Two?", "gold": "2", "response": t, "correct": bool(s)} | tokens for i, t, s in ANSWERS)
    _write(folder / "rows.jsonl", *rows)


WRITERS = {
    writer.__name__.replace("_", " "): writer
    for writer in (
        lm_eval, lm_eval_inline, sglang_report, sglang_raw, sgl_eval, inspect_json, inspect_archive, evalscope, plain
    )
}  # fmt: skip

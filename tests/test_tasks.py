import csv
import hashlib
import io
import json
import os
import random
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import flipwise
from flipwise import Columns, InputError, Question
from flipwise.tasks.registry import TASKS, load_task
from flipwise.tasks.task import Selection
from tests.conftest import cli, read_rows, write_rows

ROWS = [
    {"id": "a", "prompt": 'Zoë says "two, and two".\nHow many?', "gold": "4"},
    {"id": "b", "prompt": "One; then one more?", "gold": "2"},
]
CLEAN = [Question(**row) for row in ROWS]


def load(spec, columns=None, **selection):
    return load_task(spec, Selection(**selection), columns=columns).questions


def digest(questions):
    return hashlib.sha256("\0".join(question.prompt for question in questions).encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("task", "count", "hashes"),
    [
        ("gsm8k-sglang", 1314, ["5d6b81e083f6f1bd", "fef540c6ce08a9ef", "1009de43c88c3fba"]),
        ("gsm8k-sglang-few-shot", 1319, ["239293754edb5e2d", "8eb7a1779675f263", "7d6c30b65298b7dd"]),
        ("gsm8k-vllm", 1319, ["ea821015b5b035b5", "b041a32a4837717a", "c6e4db66756a1722"]),
        ("gsm8k-lm-eval", 1319, ["32680f263ba83280", "3bdeec31c1502d70", "84119a05b6c77e92"]),
    ],
)
def test_prompts_are_those_of_the_evaluator(data, task, count, hashes):
    assert len(load(task)) == count
    assert [digest(load(task, limit=limit)) for limit in (1, 200, None)] == hashes


def test_mmlu_is_asked_as_its_evaluators_ask_it(data):
    assert [q.id for q in load("mmlu-sglang", limit=3)] == ["mmlu-13835", "mmlu-6311", "mmlu-12418"]
    assert len(load("mmlu-lm-eval", limit=2)) == 114
    logged = flipwise.show(data / "imports/lmeval-mmlu-2023/llama_mmlu").run.questions.values()
    expected = [(q.prompt, q.gold) for q in logged if q.subject == "anatomy"]
    assert [(q.prompt, q.gold) for q in load("mmlu-lm-eval", subjects=["anatomy"])] == expected
    with pytest.raises(InputError, match="abstract_algebra"):
        load("mmlu", subjects=["algebra"])


@pytest.mark.parametrize(("task", "form"), [("gsm8k", "{}"), ("mmlu", "Answer: {}"), ("math500", "\\boxed{{{}}}")])
def test_every_gold_answer_is_judged_right(data, task, form):
    if task == "math500":
        pytest.importorskip("math_verify")
    loaded = load_task(task, Selection())
    assert [q.id for q in loaded.questions if not loaded.scorer.judge(form.format(q.gold), q, False)[1]] == []


def test_tasks_lists_them_all():
    assert [task["name"] for task in cli("tasks", "--json").json["tasks"]] == list(TASKS)
    assert "gsm8k-sglang-few-shot" in cli("tasks").stdout


def test_a_slice_is_the_seeded_sample_and_keeps_its_task(data):
    cli("slice", "gsm8k", "--sample", 500, "--seed", 0, "--out", "s.jsonl")
    rows = read_rows(data / "gsm8k/test.jsonl")
    assert read_rows("s.jsonl") == [
        {"id": f"gsm8k-{i}", "prompt": rows[i]["question"], "gold": rows[i]["answer"], "task": "gsm8k"}
        for i in random.Random(0).sample(range(1319), 500)
    ]
    assert "other questions" in cli("slice", "gsm8k", "--sample", 500, "--seed", 1, "--out", "s.jsonl", code=2).stderr
    loaded = load_task(flipwise.slice_task("gsm8k-vllm", "v.jsonl", sample=3).path, Selection())
    assert (loaded.scorer.name, loaded.task.settings.max_tokens) == ("last-digits", 256)


def table(delimiter=",", header=("id", "prompt", "gold"), above="", below="", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows([header, *(row.values() for row in ROWS)])
    return above + text.getvalue() + below


LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)
SAVED = {
    "clean.csv": table().encode(),
    "excel.CSV": table(end="\r\n").encode("utf-8-sig"),
    "semicolons.csv": table(";", above="sep=;\n").encode(),
    "titled.csv": table(above="My questions,,\n,,\n", below=",,\n\n").encode(),
    "other-names.csv": table(header=("ID", " Question", "Expected Answer")).encode(),
    "tabs.tsv": table("\t").encode(),
    "unicode-text.txt": table("\t", end="\r\n").encode("utf-16"),
    "notepad.jsonl": f"\r\n{LINES}\r\n\r\n".encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "list.jsonl": json.dumps(ROWS, indent=2).encode(),
    "lines.json": LINES.encode(),
    "list.json": json.dumps(ROWS, indent=2).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    Path(name).write_bytes(SAVED[name])
    assert load(name) == CLEAN


def test_parquet_named_columns_chat_messages_and_choices():
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2 + 2?"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"k": 7, "chat": turns, "y": 4.0}]), "q.parquet")
    assert load("q.parquet", Columns("k", "chat", "y")) == [Question("7", turns, "4")]
    file = write_rows("c.jsonl", [{"question": "Which?", "choices": ["x", "y"], "answer": 1}])
    assert load(file) == [Question("0", "Which?\n\nA. x\nB. y", "B")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", 'question,choices,answer\nGas?,"[""O2"",""CO2"",""Ar""]",1'),
        ("q.csv", "question,options,answer\nGas?,\"['O2', 'CO2', 'Ar']\",CO2"),
        ("q.csv", "question,a,b,c,d,answer,task\nGas?,O2,CO2,Ar,,b,chemistry"),
        ("q.jsonl", '{"question":"Gas?","choices":{"text":["O2","CO2","Ar"],"label":[1,2,3]},"answer":"2"}'),
    ],
)
def test_choices_in_any_usual_form_reach_the_prompt(name, content):
    Path(name).write_text(content)
    assert load(name) == [Question("0", "Gas?\n\nA. O2\nB. CO2\nC. Ar", "B")]


def test_an_instruction_is_kept_beside_its_input():
    rows = [{"instruction": "Add these", "input": text, "answer": 3} for text in ("1 and 2", "")]
    assert [q.prompt for q in load(write_rows("q.jsonl", rows))] == ["Add these\n\n1 and 2", "Add these"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", b"id,prompt,gold\na,x,1\na,y,2\n", "row 3 repeats the id 'a' of q.csv, row 2"),
        ("q.csv", b"id,prompt,result\na,x,1\n", "no 'gold' column; it has: id, prompt, result"),
        ("q.csv", b"prompt,gold\nx,1\ny,2\nz,many\n", "row 4: the 'number' scorer cannot read"),
        ("q.csv", b"prompt,gold\nx,1\ny,\n", "row 3 has an empty 'gold'"),
        ("q.csv", b"prompt,gold\nx, or y,1\n", "row 2 has more cells"),
        ("q.csv", b'prompt,gold\n"x,1\ny,2\n', "Check the quotes"),
        ("q.csv", "prompt,gold\ncafé?,1\n".encode("cp1252"), "not UTF-8"),
        ("q.csv", b"prompt,choices,gold\nx,['p' 'q'],0\n", "row 2: the choices must be a list"),
        ("q.csv", b"prompt,gold,task\nx,1,gsm8k\ny,A,mmlu\n", "mixes the tasks"),
        ("q.csv", b"prompt;gold\nx;3,5\ny;1,25\n", "row 2: the 'number' scorer cannot read"),
        ("q.csv", b"", "no questions"),
        ("q.csv", b"prompt,gold\nx,1\n\0\0\0", "NUL bytes"),
        ("q.jsonl", b'{"prompt": "x", "gold": 1}\n{"prompt": ', "line 2 is not valid JSON"),
        ("q.jsonl", b"[1]", "row 1 is not a JSON object"),
        ("q.parquet", b"PAR1", "not a readable Parquet"),
        ("q.xlsx", b"PK", "Save the sheet as CSV"),
    ],
)
def test_a_bad_file_is_named_with_its_row_before_any_request(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        flipwise.run(name, lambda prompts: pytest.fail("asked"))


def test_a_users_task_and_scorer_run_from_the_command_line(serve):
    Path("mine.py").write_text(
        "import flipwise\n"
        "def mentions(response, gold):\n"
        "    print('noise'); __import__('os').system('echo noise')\n"
        "    return gold in response\n"
        "task = flipwise.Task('mine', [{'prompt': 'Say hi', 'gold': word} for word in ('hi', 'ho')], mentions)\n"
    )
    url = serve(lambda ask: "oh hi there").url
    assert cli("run", "mine.py", "--engine", url, "--out", "run", "--json").json["correct"] == 1
    assert cli("rescore", "run", "--scorer", "exact", "--out", "again", "--json").json["correct"] == 0
    assert "--scorer FILE.py:NAME" in cli("gate", "run", "--engine", url, code=2).stderr
    assert cli("gate", "run", "--engine", url, "--scorer", "mine.py:mentions", "--json", code=3).json["both_right"] == 1


class Hub(BaseHTTPRequestHandler):
    def __init__(self, files, *args):
        self.files = files
        super().__init__(*args)

    def do_HEAD(self):
        body = self.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        etag = hashlib.sha256(body).hexdigest()
        for name, value in {"X-Repo-Commit": "a" * 40, "ETag": f'"{etag}"', "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def parquet(row):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row] * 6), file)
    return file.getvalue()


def test_data_sets_download_once_and_then_work_offline(tmp_path):
    pytest.importorskip("math_verify")
    gsm8k = parquet({"question": "Downloaded?", "answer": "#### 1"})
    mmlu = parquet({"question": "Downloaded?", "subject": "s", "choices": list("wxyz"), "answer": 2})
    files = {
        "/datasets/openai/gsm8k/resolve/main/main/test-00000-of-00001.parquet": gsm8k,
        "/datasets/openai/gsm8k/resolve/main/main/train-00000-of-00001.parquet": gsm8k,
        "/datasets/cais/mmlu/resolve/main/all/test-00000-of-00001.parquet": mmlu,
        "/datasets/HuggingFaceH4/MATH-500/resolve/main/test.jsonl": b'{"problem": "Downloaded?", "answer": "1"}\n',
    }
    with HTTPServer(("127.0.0.1", 0), partial(Hub, files)) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}  # meant for another hub
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
        for attempt in ("online", "offline"):
            for task in ("gsm8k-vllm", "mmlu", "math500"):
                cli("slice", task, "--out", f"{task}-{attempt}.jsonl", env=env)
                assert "Downloaded?" in read_rows(f"{task}-{attempt}.jsonl")[0]["prompt"]
            files.clear()
        failed = cli("slice", "mmlu", "--out", "s.jsonl", env=env | {"HF_HOME": str(tmp_path / "empty")}, code=2)
        hub.shutdown()
    assert "Could not download cais/mmlu" in failed.stderr and "--data" in failed.stderr

"""How each evaluator is installed, and asked to run GSM8K on a server from local data."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

REQUIREMENTS = {
    "flipwise": [str(Path(__file__).parent.parent)],
    "sgl-eval": ["sgl-eval"],
    "sglang": ["sglang"],
    "lm-eval": ["lm-eval[api]"],
    "inspect": ["inspect-ai", "openai"],
    "evalscope": ["evalscope"],
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "DO_NOT_TRACK": "1", "OPENAI_API_KEY": "EMPTY"}

_INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import match

def sample(row):
    return Sample(row["question"], target=row["answer"].rpartition("#### ")[2])

@task
def gsm8k():
    return Task(json_dataset({file!r}, sample), scorer=match(numeric=True))
"""


def environment(root, name):
    """One that is already there is used as it is, except flipwise's own."""
    folder = root / name
    if name == "flipwise" or not folder.exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", folder], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--reinstall-package", name]
        subprocess.run([*install, "--python", folder, *REQUIREMENTS[name]], check=True)
    return folder


@dataclass
class Job:
    """Each method prepares `folder`, and returns the command that leaves its results in `folder`/out."""

    environments: Path
    data: Path
    folder: Path
    url: str
    model: str = "fake"
    count: int = 1319
    concurrency: int = 128
    max_tokens: int = 256

    def command(self, name):
        return getattr(self, name.replace("-", "_"))(self.environments / name / "bin")

    @property
    def file(self):
        return self.data / "gsm8k" / "test.jsonl"

    def flipwise(self, bin):
        sizes = f"--limit {self.count} --concurrency {self.concurrency} --max-tokens {self.max_tokens}"
        return [
            bin / "flipwise",
            "run",
            "gsm8k",
            "--data",
            self.file,
            "--engine",
            self.url,
            *sizes.split(),
            "--out=out",
        ]

    def sgl_eval(self, bin):
        with (self.folder / "rows.jsonl").open("w") as file:
            for row in map(json.loads, self.file.read_bytes().splitlines()):
                gold = row["answer"].rpartition("#### ")[2].replace(",", "")
                print(json.dumps({"problem": row["question"], "expected_answer": gold}), file=file)
        sizes = f"--num-examples {self.count} --num-threads {self.concurrency} --max-tokens {self.max_tokens}"
        rest = f"run gsm8k --from-dataset rows.jsonl --base-url {self.url}/v1 --out-dir out {sizes}"
        return [bin / "sgl-eval", *rest.split()]

    def sglang(self, bin):
        """It always writes its report into /tmp."""
        (self.folder / "out").mkdir()
        collect = ["sh", "-c", '"$@" && mv "$0" out', f"/tmp/gsm8k_{self.model.replace('/', '_')}.html"]
        sizes = f"--num-examples {self.count} --num-threads {self.concurrency} --max-tokens {self.max_tokens}"
        rest = f"-m sglang.test.run_eval --eval-name gsm8k --api completion --base-url {self.url} {sizes}"
        return [*collect, bin / "python", *rest.split(), "--gsm8k-data-path", self.file]

    def lm_eval(self, bin):
        """Its own task file, with the data set's name replaced by the local files."""
        [shipped] = bin.parent.glob("lib/*/site-packages/lm_eval/tasks/gsm8k/gsm8k.yaml")
        files = {"test": str(self.file), "train": str(self.file.with_name("train.jsonl"))}
        local = {"include": str(shipped), "dataset_path": "json", "dataset_name": None}
        (self.folder / "gsm8k.yaml").write_text(json.dumps(local | {"dataset_kwargs": {"data_files": files}}))
        model = f"model={self.model},base_url={self.url}/v1/completions,num_concurrent={self.concurrency}"
        rest = f"--model local-completions --model_args {model},tokenizer_backend=None,tokenized_requests=False"
        rest += f" --tasks gsm8k.yaml --limit {self.count} --log_samples --output_path out"
        return [bin / "lm_eval", *rest.split()]

    def inspect(self, bin):
        (self.folder / "task.py").write_text(_INSPECT_TASK.format(file=str(self.file)))
        rest = f"eval task.py --model openai-api/openai/{self.model} --model-base-url {self.url}/v1 --temperature 0"
        rest += f" --limit {self.count} --max-connections {self.concurrency} --max-tokens {self.max_tokens}"
        return [bin / "inspect", *rest.split(), "--log-dir", "out", "--display", "plain"]

    def evalscope(self, bin):
        (self.folder / "data").mkdir()
        (self.folder / "data" / "test.jsonl").write_bytes(self.file.read_bytes())
        dataset = {"gsm8k": {"local_path": str(self.folder / "data"), "subset_list": ["default"], "few_shot_num": 0}}
        rest = f"eval --model {self.model} --api-url {self.url}/v1 --eval-type openai_api --datasets gsm8k"
        rest += f" --limit {self.count} --eval-batch-size {self.concurrency} --work-dir out"
        generation = json.dumps({"max_tokens": self.max_tokens, "temperature": 0})
        options = ["--dataset-args", json.dumps(dataset), "--generation-config", generation]
        return [bin / "evalscope", *rest.split(), *options]

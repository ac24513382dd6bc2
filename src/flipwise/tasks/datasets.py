"""Rows of public data sets: from `--data`, else `$FLIPWISE_DATA`, else Hugging Face."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.tasks.tables import read_table

Row = TypeVar("Row")

HUB_FILES = {
    "gsm8k": ("openai/gsm8k", "main/{split}-00000-of-00001.parquet"),
    "mmlu": ("cais/mmlu", "all/{split}-00000-of-00001.parquet"),
    "math500": ("HuggingFaceH4/MATH-500", "{split}.jsonl"),
}


def load_rows(dataset: str, split: str, data: Path | None, row_type: type[Row]) -> list[Row]:
    rows = []
    for place, row in read_table(_locate(dataset, split, data)):
        try:
            rows.append(msgspec.convert(row, row_type, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"{place} is not a row of {dataset}: {error}. Check --data.") from error
    require(rows, f"The {split} split of {dataset} has no rows. Check --data and $FLIPWISE_DATA.")
    return rows


def _locate(dataset: str, split: str, data: Path | None) -> Path:
    name = f"{split}.jsonl"
    if data:
        require(data.exists(), f"--data {data} does not exist. Check the path.")
        if data.is_file() and split == "test":
            return data
        folder = data.parent if data.is_file() else data
        for path in (folder / dataset / name, folder / name):
            if path.is_file():
                return path
        raise InputError(f"This task needs {dataset}'s {name}, which is not in {folder}.")
    if (root := os.environ.get("FLIPWISE_DATA")) and (path := Path(root, dataset, name)).is_file():
        return path
    return _download(dataset, split)


def _download(dataset: str, split: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, pattern = HUB_FILES[dataset]
    file = pattern.format(split=split)
    # The cached copy comes first, so that the questions never change under a baseline.
    if isinstance(cached := try_to_load_from_cache(repository, file, repo_type="dataset"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, file, repo_type="dataset"))
    except Exception as error:  # the hub's errors derive from whichever HTTP library it uses
        raise InputError(
            f"Could not download {repository} from Hugging Face ({type(error).__name__}). Pass a local copy "
            f"with --data PATH, or put it at $FLIPWISE_DATA/{dataset}/{split}.jsonl."
        ) from error

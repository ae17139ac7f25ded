"""How conversation search decides which messages answer a query."""

import textwrap
import threading
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, runtime_checkable

from interlock.agents.checks import import_extra
from interlock.schemas.errors import ConfigurationError

_FILES = ("tokenizer.json", "onnx/model.onnx")
_PASSAGE_CHARACTERS = 600
_MAX_PASSAGES = 32
_MAX_TOKENS = 256
# With all-MiniLM-L6-v2, unrelated sentences mostly score below this.
_LEAST_SIMILARITY = 0.2


@runtime_checkable
class Retriever(Protocol):
    """Its methods are called in threads. It keeps no text: Interlock stores, scopes and erases for it."""

    @property
    def name(self) -> str:
        """Encodings that were stored under another name are made again."""

    def encode(self, texts: Sequence[str]) -> Sequence[bytes]:
        """What the index keeps for each text."""

    def score(self, query: str, texts: Sequence[str], encodings: Sequence[bytes]) -> Sequence[float]:
        """A number for each text. Higher is better, and 0 or less is no match."""


class HybridRetriever:
    """BM25 keywords plus sentence embeddings. `model` is a Hugging Face name or a folder, and loads on first use."""

    def __init__(self, model: str | PathLike[str] = "Xenova/all-MiniLM-L6-v2") -> None:
        self._numpy, self._bm25s = _library("numpy"), _library("bm25s")
        self._model = model
        self.name = f"hybrid:{Path(model).name}"
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def encode(self, texts: Sequence[str]) -> list[bytes]:
        """One vector for each passage, since the model reads only the start of a long text."""
        return [b"".join(self._embed(part).astype("<f2").tobytes() for part in _passages(text)) for text in texts]

    def score(self, query: str, texts: Sequence[str], encodings: Sequence[bytes]) -> list[float]:
        wanted = self._embed(query)
        passages = (self._numpy.frombuffer(each, "<f2").reshape(-1, len(wanted)) for each in encodings)
        similarities = [float((each @ wanted).max()) for each in passages]
        return [
            keywords + (similarity if similarity >= _LEAST_SIMILARITY else 0)
            for keywords, similarity in zip(self._keyword_scores(query, texts), similarities, strict=True)
        ]

    def _keyword_scores(self, query: str, texts: Sequence[str]) -> list[float]:
        """From 0 to 1. Scaled by the share of the query's words, so that one stray word does not beat a paraphrase."""
        asked, *documents = self._bm25s.tokenize([query, *texts], return_ids=False, show_progress=False)
        words = set(asked)
        shared = [len(words.intersection(document)) for document in documents]
        if not any(shared):
            return [0.0] * len(texts)
        ranking = self._bm25s.BM25()
        ranking.index(documents, show_progress=False)
        scores = ranking.get_scores(sorted(words))
        return [float(each) for each in scores / scores.max() * shared / len(words)]

    def _embed(self, text: str) -> Any:
        tokenizer, session = self._load()
        ids = self._numpy.array([tokenizer.encode(text).ids], dtype="int64")
        given = {"input_ids": ids, "attention_mask": self._numpy.ones_like(ids), "token_type_ids": ids * 0}
        tokens = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})[0][0]
        mean = tokens.mean(axis=0)
        return mean / self._numpy.linalg.norm(mean)

    def _load(self) -> tuple[Any, Any]:
        with self._loading:
            if self._loaded is None:
                tokenizer_file, model_file = map(self._file, _FILES)
                tokenizers, runtime = _library("tokenizers"), _library("onnxruntime")
                tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file)
                tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
                runtime.disable_telemetry_events()
                options = runtime.SessionOptions()
                options.intra_op_num_threads = 1  # the other cores are for runs
                session = runtime.InferenceSession(model_file, options, ["CPUExecutionProvider"])
                self._loaded = tokenizer.compile(), session
            return self._loaded

    def _file(self, name: str) -> str:
        model = self._model
        folder = Path(model).expanduser()
        if isinstance(model, str) and not folder.is_dir() and not model.startswith(("/", ".", "~")):
            hub = _library("huggingface_hub")
            # Asking the hub for news at each start could stall a worker, or change the model under a stored index.
            cached = hub.try_to_load_from_cache(model, name)
            return cached if isinstance(cached, str) else str(hub.hf_hub_download(model, name))
        if not (folder / name).is_file():
            raise ConfigurationError(f"{folder} has no {name}; a model's folder holds {' and '.join(_FILES)}")
        return str(folder / name)


def _library(module: str) -> ModuleType:
    return import_extra(module, extra="search", needed_by="HybridRetriever")


def _passages(text: str) -> list[str]:
    return textwrap.wrap(text[: _PASSAGE_CHARACTERS * _MAX_PASSAGES], _PASSAGE_CHARACTERS) or [""]

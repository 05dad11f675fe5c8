"""The child process that runs a local embedding model. `local_embedding.py` starts it.

With arguments, `NAME FOLDER`, it downloads the model if need be and prints where its files are.
"""

import functools
import json
import sys
from pathlib import Path
from typing import Any

from core.base.script_jobs import serve

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")  # The smallest first.
_MOST_TOKENS = 256


def locate(name: str, cache: str) -> list[str]:
    """Give the paths of a model's weights and its tokenizer, from a folder or a model hub."""
    if (folder := Path(name).expanduser()).is_absolute():
        weights = next((folder / each for each in _WEIGHTS if (folder / each).is_file()), None)
        if not (weights and (folder / "tokenizer.json").is_file()):
            raise OSError(f"{folder} must hold tokenizer.json and one of {', '.join(_WEIGHTS)}")
        return [str(weights), str(folder / "tokenizer.json")]

    from huggingface_hub import hf_hub_download

    failures = []
    for offline in (True, False):  # A model that is here already needs no network.
        fetch = functools.partial(hf_hub_download, name, cache_dir=cache, local_files_only=offline)
        for file in _WEIGHTS:
            try:
                return [str(fetch(file)), str(fetch("tokenizer.json"))]
            except Exception as error:
                failures.append(error)
    raise failures[len(_WEIGHTS)]


@functools.lru_cache(maxsize=1)
def _load(weights: str, tokens: str) -> tuple[Any, Any]:
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The other processors are the service's.
    tokenizer = Tokenizer.from_file(tokens)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return onnxruntime.InferenceSession(weights, options), tokenizer


def _vector(session: Any, tokenizer: Any, text: str) -> list[float]:
    """Embed a text as the mean of its tokens' vectors. Each goes alone, so it needs no padding."""
    import numpy as np

    ids = np.array([tokenizer.encode(text).ids], np.int64)
    known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (output,) = session.run(None, {each.name: known[each.name] for each in session.get_inputs()})[0]
    return list(map(float, output.mean(axis=0) if output.ndim > 1 else output))


def answer(files: bytes, texts: bytes) -> bytes:
    """Give a vector for each text, or else the words of what went wrong, as JSON."""
    try:
        model = _load(*json.loads(files))
        return json.dumps([_vector(*model, text) for text in json.loads(texts)]).encode()
    except Exception as error:
        return json.dumps(str(error)).encode()


if __name__ == "__main__":
    if sys.argv[1:]:
        try:
            print(json.dumps(locate(*sys.argv[1:])))
        except Exception as error:
            print(json.dumps(str(error)))
    else:
        serve(answer, retires=False)

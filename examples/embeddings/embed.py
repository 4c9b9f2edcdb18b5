"""Gives each text file a vector of 384 numbers. Texts with similar meanings get similar vectors."""

import json
import os
import sys

# Otherwise ONNX Runtime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
# The model was made for up to 256 tokens at a time, two of which mark the start and the end.
WINDOW = 254

# All of this runs once in each compute process. The first start downloads 90 MB, and caches it.
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # penstock already runs a process on each core.
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def compute(text: str) -> str | None:
    start, *tokens, end = tokenizer.encode(text, padding=None, truncation=None).ids
    if not tokens:
        return None
    # A long text is read in windows, and its vector is the mean over all of its tokens.
    total = numpy.zeros(384)
    for at in range(0, len(tokens), WINDOW):
        ids = numpy.array([[start, *tokens[at : at + WINDOW], end]], dtype=numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        total += session.run(None, inputs)[0][0].sum(axis=0)
    vector = (total / numpy.linalg.norm(total)).round(6)
    return json.dumps({"tokens": len(tokens), "embedding": vector.tolist()}) + "\n"


if __name__ == "__main__":
    sys.stdout.write(compute(sys.stdin.read()) or "")

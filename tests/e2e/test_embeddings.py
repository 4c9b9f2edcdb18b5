"""examples/embeddings as a fleet, with the real model."""

import json
import os
from itertools import combinations
from pydoc_data.topics import topics

import pytest
from harness.processes import BINARIES, ROOT
from harness.stack import Stack

PYTHON = os.environ.get("EMBEDDINGS_PYTHON")
# The example in Sentence Transformers' README, which gives their similarities under this model.
SENTENCES = {
    "lovely": "The weather is lovely today.",
    "sunny": "It's so sunny outside!",
    "stadium": "He drove to the stadium.",
}
QUESTIONS = {
    "debugger?": "stepping through a program with breakpoints",
    "shifting?": "moving the bits of an integer to the left",
}


@pytest.mark.skipif(not PYTHON, reason="it downloads a model: see examples/embeddings/README.md")
def test_a_fleet_embeds_python_s_help_pages_and_returns_to_zero(tmp_path):
    texts = topics | SENTENCES | QUESTIONS
    with Stack.running(tmp_path) as stack:
        s3 = stack.cloud.client("s3")
        s3.create_bucket(Bucket="library")

        def saved():
            return s3.list_objects_v2(Bucket="library", Prefix="vectors/")["KeyCount"]

        def boot(instance):
            stage = [ROOT / "examples/embeddings/embed.py", "--python", PYTHON, "--suffix", ".json"]
            places = ["--from", fleet.queue_url, "--to", "s3://library/vectors"]
            instance.agent([BINARIES / "penstock", "run", "python", *stage, *places])

        def busy():
            running = stack.instances.values()
            return [each.id for each in running if each.read("status.json").get("held")]

        fleet = stack.fleet("embeddings", boot, MaxSize=2, visibility_seconds=3600)
        for name, text in texts.items():
            s3.put_object(Bucket="library", Key=f"texts/{name}", Body=text.encode())
        fleet.send(*[json.dumps({"url": f"s3://library/texts/{name}"}) for name in texts])
        fleet.terminate(stack.until("a busy worker", busy, seconds=900)[0])
        # A message lost with the worker would stay hidden for an hour.
        stack.until("every vector", lambda: saved() == len(texts), seconds=900)
        stack.until("the group to reach zero", fleet.is_at_zero, seconds=1800)

        def vector(name):
            body = s3.get_object(Bucket="library", Key=f"vectors/texts/{name}.json")["Body"]
            return json.load(body)["embedding"]

        vectors = {name: vector(name) for name in texts}

    def similarity(one, other):
        return sum(a * b for a, b in zip(vectors[one], vectors[other], strict=True))

    assert all(similarity(name, name) == pytest.approx(1, abs=1e-3) for name in texts)
    pairs = [similarity(*pair) for pair in combinations(SENTENCES, 2)]
    assert pairs == pytest.approx([0.6660, 0.1046, 0.1411], abs=1e-3)
    for question in QUESTIONS:
        assert max(topics, key=lambda name: similarity(question, name)) + "?" == question
    assert {event.detail for event in fleet.events("terminated")} == {"completed"}
    print(f"{len(texts)} texts, {len(fleet.events('launched'))} instances")

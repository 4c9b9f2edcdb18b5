"""examples/embeddings as a fleet, with the real model."""

import json
import os
from pydoc_data.topics import topics

import pytest
from harness.processes import BINARIES, ROOT
from harness.stack import Stack

PYTHON = os.environ.get("EMBEDDINGS_PYTHON")
QUESTIONS = {
    "How do I catch an error, and clean up afterwards?": {"try", "exceptions"},
    "stepping through a program with breakpoints": {"debugger"},
    "moving the bits of an integer to the left": {"shifting"},
}


@pytest.mark.skipif(not PYTHON, reason="it downloads a model: see examples/embeddings/README.md")
def test_a_fleet_embeds_python_s_help_pages_and_returns_to_zero(tmp_path):
    texts = topics | {f"question-{n}": text for n, text in enumerate(QUESTIONS)}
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
    for n, answers in enumerate(QUESTIONS.values()):
        assert max(topics, key=lambda name: similarity(f"question-{n}", name)) in answers
    assert {event.detail for event in fleet.events("terminated")} == {"completed"}
    print(f"{len(texts)} texts, {len(fleet.events('launched'))} instances")

"""Decoder and `veritune generate`."""

import codecs
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from decoders import LIMIT, VOCABULARY, by_onnxruntime, write_folder
from veritune._decoding.sampling import Sampler

END, USER, ASSISTANT = 256, 257, 258


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("fused"), "fused")


@pytest.fixture(scope="module")
def shared(folder):
    return veritune.Decoder(folder, db=folder / "records.db", strict=True)


@pytest.fixture
def decoder(shared):
    shared.reset()
    return shared


def test_feed_gives_the_last_logits_and_keeps_to_the_limit(decoder, folder):
    ids = np.random.default_rng(0).integers(0, VOCABULARY, LIMIT)
    expected = by_onnxruntime(folder, "fused", [ids])["logits"][0]
    np.testing.assert_allclose(decoder.feed(ids[:300]), expected[299], atol=2e-4)
    for tokens, message in [
        ([], "no tokens"),
        ([VOCABULARY], "there is no token 259"),
        ([-1], "out of range"),
        ([1.5], "whole number"),
        ("text", "list of numbers"),
        (ids, "1324 tokens is past the model's limit of 1024"),
    ]:
        with pytest.raises(veritune.InputError, match=message):
            decoder.feed(tokens)
    assert decoder.tokens == ids[:300].tolist()
    np.testing.assert_allclose(decoder.feed(ids[300:]), expected[-1], atol=2e-4)


def test_a_message_stays_text_and_a_template_may_refuse(decoder):
    assert decoder.encode("é") == [USER, 0xC3, 0xA9, END, ASSISTANT]
    assert decoder.encode("<|end|>{{ 1 }}") == [USER, *b"<|end|>{{ 1 }}", END, ASSISTANT]
    assert decoder.encode("a<|end|>", raw=True) == [ord("a"), END]
    with pytest.raises(veritune.InputError, match="no tools"):
        decoder.generate([{"role": "tool", "content": ""}])


def test_text_streams_by_whole_characters_until_a_stop_token(decoder, monkeypatch):
    def answer(script, **options):
        tokens = iter(script)
        monkeypatch.setattr(Sampler, "__call__", lambda *_: next(tokens))
        return list(decoder.generate("hello", **options))

    assert answer([*"aé€".encode(), END, 98]) == ["a", "é", "€"]
    assert decoder.tokens == [*decoder.encode("hello"), *"aé€".encode()]
    assert answer(b"abcd", max_tokens=2) == ["a", "b"]
    assert answer(b"abcd", stop="<0x63>") == answer(b"abcd", stop=[99]) == ["a", "b"]


def test_greedy_and_seeded_answers_repeat_whatever_the_cache_held(decoder, folder):
    def generated(**options):
        list(decoder.generate("hello", 12, **options))
        return decoder.tokens

    greedy = generated()
    logits = by_onnxruntime(folder, "fused", [greedy])["logits"][0]
    assert greedy[8:] == logits.argmax(axis=1)[7:-1].tolist() and len(greedy) > 12
    sampled = [generated(temperature=9, seed=seed) for seed in (1, 2, 1)]
    assert sampled[0] == sampled[2] != sampled[1]
    assert generated(temperature=9, top_k=1) == generated() == greedy


def test_sampling_follows_the_probabilities():
    def shares(*settings):
        sample = Sampler(*settings, seed=0)
        logits = np.log(np.float32([0.1, 0.4, 0.2, 0.3]))
        return np.bincount([sample(logits) for _ in range(4000)], minlength=4) / 4000

    np.testing.assert_allclose(shares(1, None, 1), [0.1, 0.4, 0.2, 0.3], atol=0.03)
    np.testing.assert_allclose(shares(0.5, None, 1), np.array([1, 16, 4, 9]) / 30, atol=0.03)
    np.testing.assert_allclose(shares(1, 3, 1), [0, 4 / 9, 2 / 9, 3 / 9], atol=0.03)
    np.testing.assert_allclose(shares(1, None, 0.6), [0, 4 / 7, 0, 3 / 7], atol=0.03)
    for settings in ((-1, None, 1), (1, 0, 1), (1, None, 0), (np.nan, None, 1)):
        with pytest.raises(veritune.InputError):
            Sampler(*settings, seed=0)


def test_diagnose_names_a_fault_at_the_first_token_that_differs(decoder, folder):
    same = decoder.diagnose("hello", max_tokens=20)
    assert (same.verdict, len(same.agreed)) == ("same", 20)
    context = []

    def forgetful(ids):
        context.extend(ids)
        kept = context if len(context) < 11 else [0]
        return by_onnxruntime(folder, "fused", [kept])["logits"][0, -1]

    found = decoder.diagnose("hello", forgetful)
    assert (found.verdict, found.at_fault, found.agreed) == ("fault", ["other"], same.agreed[:3])


def test_diagnose_tells_a_near_tie():
    model = onnx.load(write_folder("twins", "fused") / "model.onnx")
    table = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    table[1:258:2] = table[0:258:2]
    table[-1] = 0
    model.graph.initializer[0].raw_data = table.tobytes()
    onnx.save(model, "twins/model.onnx")

    def preferring_odd(ids):
        logits = by_onnxruntime("twins", "fused", [ids])["logits"][0, -1]
        logits[1:258:2] = np.nextafter(logits[0:258:2], np.inf)
        return logits

    found = veritune.Decoder("twins").diagnose([5, 6, 7], preferring_odd)
    assert (found.verdict, found.at_fault) == ("near-tie", [])
    assert found.tokens["other"] == found.tokens["veritune"] + 1


def test_folders_as_they_are_saved_and_as_they_break(folder):
    shutil.copytree(folder, "own", ignore=shutil.ignore_patterns("records*", "plans", "*.onnx"))
    with pytest.raises(veritune.InputError, match=r"has no model\.onnx"):
        veritune.Decoder("own")
    Path("own/onnx").mkdir()
    shutil.copy(folder / "model.onnx", "own/onnx/model_q4.onnx")
    settings = json.dumps({"max_position_embeddings": 50}, indent=1).replace("\n", "\r\n")
    Path("own/config.json").write_bytes(codecs.BOM_UTF8 + settings.encode())
    Path("own/chat_template.jinja").write_bytes(codecs.BOM_UTF8 + b"a\r\n{{ messages[0].content }}")
    decoder = veritune.Decoder("own/onnx/model_q4.onnx")
    assert (decoder.context_length, decoder.encode("b")) == (50, list(b"a\nb"))
    Path("own/config.json").write_text("{")
    with pytest.raises(veritune.InputError, match=r"config\.json' is not JSON"):
        veritune.Decoder("own/onnx/model_q4.onnx")


def test_the_command_and_the_chat_example(cli, decoder, folder):
    expected = "".join(decoder.generate("hi", 30, temperature=20, seed=3))
    options = ["--max-tokens", 30, "--temperature", 20, "--seed", 3]
    assert expected and cli("generate", folder, "hi", *options, "--json") == {"text": expected}
    assert "top_p must be" in cli("generate", folder, "hi", "--top-p", 2, status=2).stderr
    assert "there is no folder" in cli("generate", "nowhere", "hi", status=2).stderr
    chat = Path(__file__).parents[3] / "examples/chat.py"
    said = subprocess.run(
        [sys.executable, chat, folder], input=b"hi\n", capture_output=True, check=True
    )
    assert said.stdout.decode().startswith("> " + "".join(decoder.generate("hi")))

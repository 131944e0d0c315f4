"""Tiny models, sample requests and comparisons that the tests share."""

import json
import shutil
import string
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from schema_head.model import folder
from schema_head.model.adapters import save_adapter
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.head_files import save_head
from schema_head.training.recipe import read_recipe

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
CHECKPOINT = FIXTURES / "checkpoint"
RUNNER_REPORT = json.loads((FIXTURES / "runner" / "report.json").read_text())
BIN = Path(sys.executable).parent

TEMPLATE = read_recipe(ROOT / "configs" / "base.toml").template
# The bundled models' layout, with small limits, so that short test inputs need passages and several groups.
SMALL_TEMPLATE = TEMPLATE.model_copy(
    update={"max_paired_tokens": 800, "passage_tokens": 300, "window_tokens": 48, "group_options": 4}
)
# For backbones other than T5. It pairs every state whole, and lists the options.
LISTED_TEMPLATE = SMALL_TEMPLATE.model_copy(
    update={"max_paired_tokens": None, "passage_tokens": None, "options_apart": False, "similarity": 0.0}
)
HEAD = HeadSizes(d=16, heads=2, ffn=24, ord_hidden=8, route_blocks=1, interact_blocks=1)

NOUL = {"q": {"type": "noul"}}
QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "Which team should take this?",
        "criteria": {"shipping": "Late or lost parcels", "billing": "Charges and refunds", "sales": None},
    },
    "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    "mood": {"type": "score", "instructions": "How upset is the writer?", "criteria": ["calm", None, "angry"]},
}


def asked_of(state, question):
    """The user's turn that a language model gets."""
    return f'Read the text, then answer the question about it.\n\nText:\n"""\n{state}\n"""\n\nQuestion: {question}'


def request(state="My parcel is late. I want it today.", questions=QUESTIONS, **options):
    return {"state": state, "questions": questions, "options": options}


def choice(count):
    return {"type": "choice", "criteria": {f"item {n}": f"The box of size {n}" for n in range(count)}}


def probabilities(response):
    response = response if isinstance(response, dict) else response.wire()
    return {
        (key, name): p
        for key, answer in response["answers"].items()
        for name, p in (answer.get("probabilities") or {"true": answer["noul"]}).items()
    }


def assert_same(first, second):
    assert probabilities(first) == pytest.approx(probabilities(second), abs=1e-4)


def assert_differ(first, second):
    assert probabilities(first) != pytest.approx(probabilities(second), abs=1e-3)


def t5_tokenizer():
    """Like FLAN-T5's: no line feed, no braces or `<`, and control tokens that are also ordinary pieces."""
    control = ["<pad>", "</s>", "<unk>"]
    characters = "▁′é" + string.ascii_letters + string.digits + "!\"#$%&'()*+,-./:;=>?@[]_|"
    words = [f"▁{word}" for word in ("the", "is", "of", "size", "box", "The", "item", "yes", "no", "OPTIONS:", "-")]
    vocabulary = [(piece, 0.0) for piece in control] + [(piece, -5.0) for piece in (*characters, *words)]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=2))
    tokenizer.add_special_tokens(control)
    tokenizer.normalizer = normalizers.Replace(Regex(r"\s+"), " ")
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    return tokenizer


def write_t5(path):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=128, d_model=32, d_kv=8, d_ff=48, num_layers=3, num_heads=4, feed_forward_proj="gated-gelu"
    )
    module = transformers.T5ForConditionalGeneration(config)
    torch.nn.init.normal_(module.encoder.block[0].layer[0].SelfAttention.relative_attention_bias.weight)
    module.save_pretrained(path)
    t5_tokenizer().save(str(path / "tokenizer.json"))
    return path


def random_head(hidden_size, taps, seed=0):
    """A new head's blocks are the identity. Here every weight matters."""
    torch.manual_seed(seed)
    head = SchemaHead(HEAD, hidden_size, taps)
    with torch.no_grad():
        for parameter in head.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return head


def write_model(path, snapshot, seed=0, template=SMALL_TEMPLATE, targets=("q", "v", "wo"), temperatures=None):
    """A model folder with a random head and, unless `targets` is empty, a random adapter."""
    path.mkdir()
    config = transformers.AutoConfig.from_pretrained(snapshot)
    save_head(random_head(config.hidden_size, ["final", 1], seed), template.name, path / folder.HEAD_FOLDER)
    if targets:
        module = transformers.AutoModel.from_pretrained(snapshot)
        lora = LoraConfig(r=2, lora_alpha=4, target_modules=list(targets), init_lora_weights=False)
        save_adapter(inject_adapter_in_model(lora, module), lora, path / folder.ADAPTER_FOLDER)
    manifest = folder.Manifest(
        format_version=folder.FORMAT_VERSION,
        description="Random weights.",
        release_date=date(2026, 1, 2),
        backbone=folder.BackboneSource(name=str(snapshot)),
        template=template,
        has_adapter=bool(targets),
        temperature_by_type=temperatures or {},
    )
    folder.write_manifest(manifest, path)
    return path


@contextmanager
def server_process(*flags, command=BIN / "serve-head", **popen):
    """Yields the process, and the line that it prints once it listens on a free loopback port."""
    port = [] if "--port" in flags else ["--port", "0"]
    with subprocess.Popen([command, *port, *map(str, flags)], stdout=subprocess.PIPE, **popen) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.terminate()


@contextmanager
def running_server(*flags, **popen):
    with server_process(*flags, **popen) as (_, announced):
        yield announced


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def chromium():
    """Its path, and the flags that keep it off the network."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "Install Chromium to run this test."
    flags = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    return path, [*flags, "--disable-component-update", "--disable-sync"]


def answered(body, p=0.75, model="theirs"):
    return 200, {}, {"model": model, "answers": {key: {"type": "noul", "noul": p} for key in body["questions"]}}

"""A fixed-label model in training: its sentence encoder, and the linear term."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from peft import LoraConfig
from rich.progress import Progress
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from schema_head.data.records import Record
from schema_head.model import folder, head_files, label_term
from schema_head.model.encoders import fixed_encoder
from schema_head.model.hub import locate, pin
from schema_head.model.label_term import LabelTerm, Windows, join
from schema_head.model.runtime import quietly
from schema_head.model.tensors import write_tensors
from schema_head.protocol import Tags, reading
from schema_head.render.blocks import Block, token_count
from schema_head.render.fixed import FixedEncoder
from schema_head.render.known import Known
from schema_head.training.features import Extractor
from schema_head.training.learner import load_for_training, make_trainable, new_manifest, with_adapter
from schema_head.training.lora import new_adapter
from schema_head.training.recipe import FixedLabels
from schema_head.training.sentence_files import read_sentence_encoder

PASS_TOKENS = 2048  # It bounds the memory of a step, however long the texts are.
TEXTS_AT_ONCE = 256


@dataclass
class LabelLearner:
    encoder: FixedEncoder
    extract: Extractor
    term: LabelTerm
    manifest: folder.Manifest
    adapter: tuple[nn.Module, LoraConfig] | None  # None also once tuning is found not to help.
    scope_lines: dict[str, float] = field(default_factory=dict)

    def windows(self, record: Record) -> Windows:
        with reading(record.place):
            return self.encoder.windows(record.request)

    def vectors(self, texts: Sequence[Windows]) -> Tensor:
        """A unit vector for each text. To save memory, texts that fill several passes are read again for gradients."""

        def read(windows: Sequence[Block]) -> Tensor:
            return self.term.pool(self.extract.blocks(windows), windows)

        parts = list(_passes(window for text in texts for window in text))
        again = len(parts) > 1 and torch.is_grad_enabled()
        run: Callable[[Sequence[Block]], Tensor] = partial(checkpoint, read, use_reentrant=False) if again else read
        return join(torch.cat([run(part) for part in parts]), texts)

    @torch.no_grad()
    def embed(self, texts: Sequence[Windows], title: str, progress: Progress) -> Tensor:
        order = sorted(range(len(texts)), key=lambda index: token_count(texts[index]))
        found = self.term.centres.new_zeros(len(texts), self.term.centres.shape[1])
        task = progress.add_task(title, total=len(texts))
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            part = order[start : start + TEXTS_AT_ONCE]
            found[part] = self.vectors([texts[index] for index in part])
            progress.advance(task, len(part))
        progress.remove_task(task)
        return found

    def save(self, path: Path) -> folder.Manifest:
        """Writes the weights, and returns the manifest that goes with them."""
        questions = {
            key: known.model_copy(update={"scope_line": self.scope_lines.get(key)})
            for key, known in self.manifest.questions.items()
        }
        (path / folder.HEAD_FOLDER).mkdir()
        write_tensors(self.term.state_dict(), path / folder.HEAD_FOLDER / label_term.WEIGHTS_FILE)
        return with_adapter(self.manifest.model_copy(update={"questions": questions}), self.adapter, path)


def _passes(windows: Iterable[Block]) -> Iterator[list[Block]]:
    part: list[Block] = []
    tokens = 0
    for window in windows:
        if part and tokens + len(window.ids) > PASS_TOKENS:
            yield part
            part, tokens = [], 0
        part.append(window)
        tokens += len(window.ids)
    yield part


@quietly()
def make_label_learner(
    recipe: FixedLabels, known: Mapping[str, Known], tags: Tags | None, device: torch.device, say: Callable[[str], None]
) -> LabelLearner:
    name = recipe.backbone.name
    snapshot = locate(name, recipe.backbone.revision)
    backbone = load_for_training(snapshot, recipe, device)
    head_files.check_taps(recipe.taps, backbone, "The recipe")
    meant = read_sentence_encoder(snapshot, name)
    if meant.doubt:
        say(meant.doubt)
    changes: dict[str, object] = {"prefix": recipe.template.prefix or meant.prompt, "max_row_tokens": meant.max_tokens}
    if backbone.chat and meant.plain:
        changes["chat"] = False
    template = recipe.template.model_copy(update=changes)
    pooling = meant.pooling.model_copy(update={"tap": recipe.taps[0]})
    term = LabelTerm(pooling, backbone.hidden_size, sum(len(one.question.options) for one in known.values()))
    term.dense.requires_grad_(False).load_state_dict(meant.dense_weights)
    torch.manual_seed(recipe.seed)
    adapter = new_adapter(backbone, recipe.lora) if recipe.lora else None
    parts = {
        "backbone": pin(name, snapshot),
        "template": template,
        "questions": known,
        "pooling": pooling,
        "tags": tags,
    }
    encoder, extract = fixed_encoder(template, backbone, snapshot, known), make_trainable(backbone, term.taps, recipe)
    return LabelLearner(encoder, extract, term.to(device), new_manifest(recipe, **parts), adapter)

"""A fixed-label model: a sentence encoder, and a linear term on its vector."""

import math
from collections.abc import Sequence
from functools import cached_property

from torch import Tensor

from schema_head.model import head_files, label_term
from schema_head.model.encoders import fixed_encoder
from schema_head.model.kinds import Engines
from schema_head.model.label_term import LabelTerm, join
from schema_head.model.passes import Reading
from schema_head.model.predictor import Remarks
from schema_head.model.spec import Spec
from schema_head.model.trained import Trained
from schema_head.protocol import Array
from schema_head.render.blocks import Prompt, distinct_blocks
from schema_head.render.known import CATCH_ALL_ROW, label_rows

# A catch-all's odds against the best label are the out-of-scope score to this power. So it wins just above 1.
CATCH_ALL_POWER = 8
LEAST_SCORE = 0.01


class LabelPredictor(Trained[LabelTerm]):
    weights_file = label_term.WEIGHTS_FILE

    @cached_property
    def _question_of(self) -> dict[int, tuple[str, range]]:
        """For each row of the linear term, its question's id and all that question's rows."""
        return {row: (key, rows) for key, rows in label_rows(self.known).items() for row in rows}

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        term = self.head
        vectors = join(term.pool(features, distinct_blocks(prompts)), [prompt.blocks for prompt in prompts])
        logits, distances = (table.cpu().double().numpy() for table in (term.linear(vectors), term.distances(vectors)))
        return list(map(self._select, prompts, logits, distances))

    def _select(self, prompt: Prompt, logits: Array, distances: Array) -> Reading:
        """Picks the logits of the labels that each question offers, from those of all labels."""
        answers, scores, warnings = [], {}, []
        for index, asked in enumerate(prompt.questions):
            (key, rows), chosen = self._question_of[max(asked.labels)], logits[list(asked.labels)]
            best = rows[logits[rows].argmax()]
            if best not in asked.labels:
                name = list(self.known[key].question.options)[best - rows.start]
                warnings.append(
                    f"The label {name!r} would have won the question {key!r}, but the request leaves it out. "
                    "Send no questions to be asked all of the model's labels."
                )
            if line := self.known[key].scope_line:
                scores[index] = score = max(float(distances[rows].min()) / line, LEAST_SCORE)
                if CATCH_ALL_ROW in asked.labels:
                    offered = max(logits[row] for row in asked.labels if row != CATCH_ALL_ROW)
                    left_out = [logits[row] for row in rows if row not in asked.labels]
                    catch_all = max([offered + CATCH_ALL_POWER * math.log(score), *left_out])
                    chosen[asked.labels.index(CATCH_ALL_ROW)] = catch_all
            answers.append(chosen)
        return Reading(answers, Remarks(scores, warnings))


def recognises(spec: Spec) -> bool:
    return bool(spec.head and spec.manifest and spec.manifest.pooling)


def load(spec: Spec, engines: Engines) -> LabelPredictor:
    manifest = spec.manifest
    assert spec.head and manifest and manifest.template and manifest.pooling
    backbone = (shared := engines.torch(spec).get(spec)).backbone
    head_files.check_taps([manifest.pooling.tap], backbone, spec.head)
    labels = sum(len(known.question.options) for known in manifest.questions.values())
    term = LabelTerm(manifest.pooling, backbone.hidden_size, labels)
    term = head_files.with_weights(term, spec.head / label_term.WEIGHTS_FILE, backbone)
    encoder = fixed_encoder(manifest.template, backbone, spec.tokenizer_folder, manifest.questions)
    return LabelPredictor(spec, shared, encoder, term, manifest.wording())

"""Asks an NLI model. The state is its premise, and each option becomes a hypothesis, in a block of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, islice, pairwise

from schema_head.protocol import Question, Request, check_work, too_long
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, token_count
from schema_head.render.images import refuse_images
from schema_head.render.passages import MOST_TOKENS, joined, short_fields, split
from schema_head.render.placing import LEFT_OUT
from schema_head.render.prose import closed, prose, words
from schema_head.render.selection import Selector, Vectors, Window
from schema_head.render.template import Template
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer

TEMPLATE = Template(name="nli-v1", noul_names=("Yes", "No"), max_state_tokens=8192, max_request_tokens=32768)
MOST_PAIRED = 1536  # Tokens of a premise and a hypothesis, however many positions the model has.
STEP_TOKENS = 64  # The room kept for a hypothesis is a multiple of this, so that most questions share one ranking.
OVERSHOOT = MOST_TOKENS + 32  # A window may end with one more passage, and its heading.


class EntailmentEncoder:
    name = TEMPLATE.name
    context_length = TEMPLATE.max_state_tokens
    reads_images = False

    def __init__(self, tokenizer: Tokenizer, vectors: Vectors, max_positions: int) -> None:
        self._tokenizer, self._vectors, self.texts = tokenizer, vectors, Texts(TEMPLATE, tokenizer)
        frame = tokenizer.frame
        self._room = min(max_positions, MOST_PAIRED) - len(frame.opening + frame.between + frame.closing)

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        state = self.texts.state(request.state, self.context_length)
        worded = {key: hypotheses(question) for key, question in request.questions.items()}
        everything = " ".join(text for texts in worded.values() for text in texts)
        self._tokenizer.refuse_huge(everything, "The request", TEMPLATE.max_request_tokens)
        asked = [[self._ids(text) for text in texts] for texts in worded.values()]
        windows = self._windows(request, len(state.text), asked)
        prompts: list[Prompt] = []
        warnings: list[str] = []
        counts, tokens = [], 0
        for question, own in zip(request.questions.values(), asked, strict=True):
            premises = [Window(state.tokens.ids)]
            if len(state.tokens.ids) > (room := self._room - max(map(len, own))):
                premises = list(islice(windows(own), None if request.options.read_all else 1))
                if not (request.options.read_all or warnings):
                    warnings.append(LEFT_OUT.format(room))
            counts.append(len(premises))
            for premise in premises:
                prompts.append(self._prompt(premise, question, own))
                check_work(tokens := tokens + token_count(prompts[-1].blocks), max_work, in_windows=max(counts) > 1)

        warnings += self.texts.warnings("state", request.state)
        for key, texts in worded.items():
            warnings += [one for text in texts for one in self.texts.warnings(f"questions.{key}", text)][:1]
        rotations = (tuple(prompts),) * request.options.permutations  # No hypothesis sees another.
        return Encoded(rotations, tokens, tuple(warnings), readings=tuple(counts))

    def _ids(self, hypothesis: str) -> Ids:
        ids = self._tokenizer.encode(self.texts.spell(hypothesis, "A question with one option", self._room)).ids
        if len(ids) > self._room:
            raise too_long("A question with one option", len(ids), self._room)
        return ids

    def _windows(
        self, request: Request, characters: int, asked: list[list[Ids]]
    ) -> Callable[[list[Ids]], Iterator[Window]]:
        """Makes a function from a question's hypotheses to its premises, best first. It splits the state if called."""

        def read(text: str) -> Ids:
            """A passage's tokens, after a space, which some tokenizers would not add between two passages."""
            return self._tokenizer.encode(" " + self.texts.spell(text, "The state", characters).strip()).ids

        passages = cache(partial(split, request.state, read))

        @cache
        def selector(kept: int) -> Selector:
            if (room := self._room - kept - OVERSHOOT) < STEP_TOKENS:
                most = (self._room - OVERSHOOT) // STEP_TOKENS * STEP_TOKENS - STEP_TOKENS
                raise too_long("Beside so long a state, a question with one option", most + 1, most, at_least=True)
            short = short_fields(passages(), room // 2)
            tokens = (token for own in asked for ids in own for token in ids)
            return Selector(passages(), short, room - len(joined(short)), self._vectors, tokens)

        def windows(own: list[Ids]) -> Iterator[Window]:
            common = set.intersection(*map(set, own))
            kept = math.ceil(max(map(len, own)) / STEP_TOKENS) * STEP_TOKENS
            return selector(kept).windows(common, *(set(ids) - common for ids in own))

        return windows

    def _prompt(self, premise: Window, question: Question, own: Sequence[Ids]) -> Prompt:
        if (longest := len(premise.ids) + max(map(len, own))) > self._room:
            raise too_long("One passage of the state with a question", longest, self._room)
        frame = self._tokenizer.frame
        first = frame.opening + premise.ids + frame.between
        blocks = tuple(Block(first + ids + frame.closing) for ids in own)
        spans = tuple(range(*ends) for ends in pairwise(accumulate((len(block.ids) for block in blocks), initial=0)))
        return Prompt(blocks, (range(len(first)),), (QuestionSpans(question.type, range(0), spans),), premise.sample)


def hypotheses(question: Question) -> list[str]:
    """Words a hypothesis for each option. A noul without descriptions has only one: its instructions."""
    instructions = prose(question.instructions).strip()
    texts = [prose(text).strip() for text in question.options.values()]
    if question.named or question.ordered:
        options = [text or words(name) for name, text in zip(question.options, texts, strict=True)]
    elif any(texts):
        options = [f"{name}, {text}" if text else name for name, text in zip(TEMPLATE.noul_names, texts, strict=True)]
    else:
        return [instructions or "This is true."]
    return [closed(f"{instructions or 'This example is'} {option}") for option in options]

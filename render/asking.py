"""What the formats that read the whole state with one question at a time have in common."""

from collections.abc import Callable, Sequence

from schema_head.protocol import Question, Request, check_work, too_long
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, token_count
from schema_head.render.tokens import Tokenizer

Ask = Callable[[str, Question, Sequence[int]], Prompt]  # From a question's id, itself, and the order of its options.


def ask_each(request: Request, ask: Ask, max_work: int | None, shared: Block | None = None) -> Encoded:
    """Makes a prompt for each question in each order that a rotation shows. The `shared` block counts only once."""
    tokens, by_question = len(shared.ids) if shared else 0, []
    for key, question in request.questions.items():
        orders = [question.rotation(turn) for turn in range(request.options.permutations)]
        prompts = {}
        for order in dict.fromkeys(orders):
            prompts[order] = ask(key, question, order)
            tokens += token_count(block for block in prompts[order].blocks if block is not shared)
            check_work(tokens, max_work)
        by_question.append([prompts[order] for order in orders])
    return Encoded(tuple(zip(*by_question, strict=True)), tokens)


def ids_within(tokenizer: Tokenizer, text: str, what: str, limit: int) -> Ids:
    """The text's tokens. It refuses more than `limit`."""
    tokenizer.refuse_huge(text, what, limit)
    if len(ids := tokenizer.encode(text).ids) > limit:
        raise too_long(what, len(ids), limit)
    return ids


def places(order: Sequence[int]) -> tuple[int, ...]:
    """Where each option is shown, in canonical order."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))

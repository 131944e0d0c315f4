"""Reads any chat model through /v1/chat/completions: an option's logit is that of its label as the first token."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from schema_head.model.remote.address import CHAT_ROUTE
from schema_head.model.remote.client import Client, Received
from schema_head.model.remote.reader import Call, Heard, Order, counted, encodable, too_many_options
from schema_head.protocol import Request, RequestError
from schema_head.protocol.errors import too_large
from schema_head.render import chat, chat_text
from schema_head.render.images import refuse_images

LEAST_LOGPROB = -100.0  # Engines write an impossible token as null or as -9999.
# A prompt with fewer tokens for each word than this was cut.
LEAST_TOKENS_A_WORD = 0.8
SHORT_BYTES = 512  # Any context holds a prompt of this size.
PADDING = "\n1 2 3 4"
UNLISTED = (
    "questions.{}: some options are not among the {} likeliest tokens that the engine lists, so each is given half "
    "the probability of the last of those."
)


@dataclass(frozen=True)
class Chat:
    client: Client
    model: str
    fields: Mapping[str, Any]  # `top_logprobs`, and what turns thinking off, as this engine takes them.
    listed: int  # How many tokens it lists.
    may_cut: bool  # It is not known to refuse a prompt that is too long.

    name = chat.NAME

    def calls(self, request: Request) -> Iterator[Call]:
        refuse_images(request)
        opening = encodable(chat_text.opening(request.state))
        for key, question in request.questions.items():
            self._check_options(key, count := len(question.options))
            orders = dict.fromkeys(map(question.rotation, range(request.options.permutations))) if count > 1 else {}
            for order in orders:
                ending, labels = chat_text.ending(question, order)
                send = partial(self._send, opening, encodable(ending), key, order, labels)
                yield Call(len(opening) + len(ending), send)

    def _check_options(self, key: str, count: int) -> None:
        if count > chat_text.MOST_OPTIONS:
            cause = f"a chat model on an engine can be asked about {chat_text.MOST_OPTIONS}, one for each letter."
            raise too_many_options(key, count, cause)
        if count > self.listed:
            raise too_many_options(key, count, f"the engine lists only its {self.listed} likeliest tokens.")

    async def _send(
        self, opening: str, ending: str, key: str, order: Order, labels: Sequence[set[str]], retries: int
    ) -> Heard:
        received = await self._complete(prompt := opening + ending, retries)
        if tokens := counted(received.body, "prompt_tokens"):
            await self._refuse_cut(prompt, tokens, retries)
        elif self.may_cut:
            raise self.client.strange("a chat server that counts its prompts, so a cut would go unseen", received.body)
        if not (listed := likeliest(received.body)):
            message = f"The engine gave no top_logprobs for the question {key!r}."
            raise RequestError("bad_response", message, ("questions", key), 502)
        found = [[logprob for token, logprob in listed if token in own] for own in labels]
        if not any(found):
            message = (
                f"The model would begin its answer to {key!r} with {listed[0][0]!r}, and no option is among its "
                f"{len(listed)} likeliest tokens. Use an instruction-tuned model, with its thinking turned off."
            )
            raise RequestError("scoring_failed", message, ("questions", key), 500)
        floor = listed[-1][1] - math.log(2)
        logits = np.array([np.logaddexp.reduce(own) if own else floor for own in found])
        return Heard(received, {(key, order): logits}, tokens, [UNLISTED.format(key, self.listed)] * (not all(found)))

    async def _complete(self, prompt: str, retries: int) -> Received:
        turn = {"role": "user", "content": prompt}
        # SGLang scales its logprobs by the temperature.
        body = {"model": self.model, "messages": [turn], "max_tokens": 1, "temperature": 1, "logprobs": True}
        received = await self.client.post(CHAT_ROUTE, body | dict(self.fields), retries)
        if "choices" not in received.body:
            raise self.client.strange("a chat server", received.body)
        return received

    async def _refuse_cut(self, prompt: str, tokens: int, retries: int) -> None:
        """Raises if the engine read only part of the prompt, which Ollama does without a word.

        A cut prompt has the same count of tokens when it is made longer, so a longer one is sent to see.
        """
        cut = tokens < LEAST_TOKENS_A_WORD * len(prompt.split())
        if not cut and self.may_cut and len(prompt.encode()) > SHORT_BYTES:
            try:
                longer = await self._complete(prompt + PADDING, retries)
            except RequestError as error:
                if error.code != "too_long":  # An engine that refuses the longer one does not cut.
                    raise
            else:
                cut = (counted(longer.body, "prompt_tokens") or 0) <= tokens
        if cut:
            raise too_large(
                f"The engine cut the state and question to {tokens} tokens, so its answer is not used. Shorten or "
                "split the state, or give the engine a longer context."
            )


def likeliest(response: Mapping[str, Any]) -> list[tuple[str, float]]:
    """The listed first tokens with their logprobs, the likeliest first. Empty if the response has no such list."""
    with suppress(KeyError, IndexError, TypeError, ValueError):
        entries = response["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        pairs = [(str(one["token"]), LEAST_LOGPROB if one["logprob"] is None else one["logprob"]) for one in entries]
        return sorted(((token, max(float(value), LEAST_LOGPROB)) for token, value in pairs), key=lambda pair: -pair[1])
    return []

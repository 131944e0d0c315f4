"""The tools of the MCP server, on the official SDK."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from schema_head.api.grader import Grader
from schema_head.api.model import Model, load
from schema_head.model.settings import ENGINE_KEY_VARIABLE, is_url
from schema_head.protocol import Probability, RequestError, SetupError

INSTRUCTIONS = (
    "These tools ask a classifier about a text, and return probabilities. It is often wrong, and the text can mislead "
    "it. Never rely on it to decide that a command or an action is safe."
)

Text = Annotated[str, Field(description="The text to judge. The model sees nothing else.")]
Question = Annotated[str, Field(description="One plain question about the text.")]


class _Result(BaseModel):
    warnings: list[str] = Field(description="Reasons to doubt the result.")


class Choice(_Result):
    choice: str
    probabilities: dict[str, Probability]
    out_of_scope: bool = Field(description="The text is unlike the model's training rows. Do not trust the choice.")


class YesOrNo(_Result):
    yes: bool
    probability_of_yes: Probability


class Score(_Result):
    level: str = Field(description="The most probable one.")
    score: float = Field(description="The expected index of the level, from 0.")
    probabilities: list[Probability] = Field(description="In the order of the levels.")


class Claim(BaseModel):
    text: str
    supported: bool
    probability: Probability = Field(description="That the sources support it.")
    evidence: str | None = Field(description="Of a supported claim, the passage that counted most.")


class Check(_Result):
    supported: bool
    probability: Probability = Field(description="That the sources support the whole answer.")
    claims: list[Claim]


class Tools:
    def __init__(self, **settings: Any) -> None:
        """Begins to load the model. A client does not wait for that until it calls a tool."""
        self._settings, self._loader = settings, ThreadPoolExecutor(1, "load")
        self._loading: Future[Model] = self._loader.submit(_loaded, **settings)

    @asynccontextmanager
    async def _model(self) -> AsyncIterator[Model]:
        """The model. What goes wrong inside is told to the agent."""
        if self._loading.done() and self._loading.exception():  # Its server may have started since.
            self._loading = self._loader.submit(_loaded, **self._settings)
        try:
            yield await asyncio.shield(asyncio.wrap_future(self._loading))
        except (RequestError, SetupError) as error:
            raise ToolError(str(error)) from None

    async def _ask(self, text: str, **question: object) -> tuple[Any, list[str]]:
        async with self._model() as model:
            (result,) = await model.apredict([text], {"question": question}, progress=False)
            if result.error:
                raise ToolError(result.error.message.removeprefix("Row 0: "))
        return result.answers["question"], list(result.warnings)

    async def choose(
        self,
        text: Text,
        question: Question,
        options: Annotated[list[str] | dict[str, str], Field(description="Their names, or a description for each.")],
    ) -> Choice:
        """Picks the option that best answers a question about a text."""
        criteria = options if isinstance(options, dict) else dict.fromkeys(options)
        answer, warnings = await self._ask(text, type="choice", instructions=question, criteria=criteria)
        outside = bool(answer.x_out_of_scope)
        return Choice(choice=answer.choice, probabilities=answer.probabilities, out_of_scope=outside, warnings=warnings)

    async def yes_or_no(self, text: Text, question: Question) -> YesOrNo:
        """Answers a yes-or-no question about a text."""
        answer, warnings = await self._ask(text, type="noul", instructions=question)
        return YesOrNo(yes=answer.noul > 0.5, probability_of_yes=answer.noul, warnings=warnings)

    async def score(
        self,
        text: Text,
        question: Question,
        levels: Annotated[list[str], Field(description="Up to ten, lowest first.")],
    ) -> Score:
        """Rates a text on a scale."""
        answer, warnings = await self._ask(text, type="score", instructions=question, criteria=levels)
        shares = [answer.probabilities[str(at)] for at in range(len(levels))]
        return Score(
            level=levels[shares.index(max(shares))], score=answer.score, probabilities=shares, warnings=warnings
        )

    async def check_answer(
        self,
        answer: Annotated[str, Field(description="The text whose claims are checked.")],
        sources: Annotated[list[str], Field(description="The texts that should support it.")],
        question: Annotated[str, Field(description="What the answer replies to, if anything.")] = "",
    ) -> Check:
        """Checks each claim of an answer against its sources, and quotes the passage that supports it."""
        async with self._model() as model:
            result = await Grader(model).afaithfulness(answer=answer, context=sources, question=question)
        claims = [
            Claim(
                text=one.text,
                supported=one.supported,
                probability=one.probability,
                evidence=one.evidence[0].text if one.evidence else None,
            )
            for one in result.claims
        ]
        return Check(
            supported=result.passed, probability=result.probability, claims=claims, warnings=list(result.warnings)
        )


def _loaded(model: str | None, **settings: Any) -> Model:
    try:
        if model and is_url(model):
            return load(model, api_key=os.environ.get(ENGINE_KEY_VARIABLE), **settings)
        from schema_head.model.runtime import tune_process

        tune_process()
        return load(model, **settings)
    except SetupError as error:
        logging.getLogger("schema_head").error("%s", error)
        raise


def serve(**settings: Any) -> None:
    """Answers one client until it leaves. The settings are those of `load`."""
    server = MCPServer("schema-head", instructions=INSTRUCTIONS, version=version("schema-head"), log_level="WARNING")
    tools = Tools(**settings)
    for tool in (tools.choose, tools.yes_or_no, tools.score, tools.check_answer):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    server.run("stdio")

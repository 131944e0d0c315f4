"""What a server lets one request ask for, beside the limits of the wire format and of the model."""

from dataclasses import dataclass

from render.errors import RequestError, too_large
from render.images import MAX_IMAGES
from render.request import MAX_NESTING, MAX_QUESTIONS, Request, Text


@dataclass(frozen=True)
class Limits:
    nesting: int = MAX_NESTING
    characters: int = 2**21  # 64 for each token of the longest context. Counting them is quick, and tokenizing is not.
    questions: int = MAX_QUESTIONS
    nodes: int = 2**14
    images: int = MAX_IMAGES
    work: int | None = None  # In tokens, which the encoder counts as it goes.

    def check(self, request: Request) -> None:
        questions = request.questions
        if len(questions) > self.questions:
            message = self._over(len(questions), "questions", self.questions)
            raise RequestError("bad_question_count", message, "questions", kind="too_many_questions")
        if (nodes := sum(1 + len(question.options) for question in questions.values())) > self.nodes:
            message = self._over(nodes, "questions and options together", self.nodes)
            raise RequestError("bad_option_count", message, "questions", kind="too_many_options")
        if (images := len(request.images or ()) + len(request.assets or ())) > self.images:
            raise RequestError("bad_image", self._over(images, "images", self.images), "images")
        characters = self._characters([request.state], ("state",)) + sum(map(len, request.assets or ()))
        for key, question in questions.items():
            texts = [key, question.instructions, *question.options, *question.options.values()]
            characters += self._characters(texts, ("questions", key))
        if characters > self.characters:
            message = self._over(characters, "characters of text", self.characters)
            raise too_large(message)

    def _characters(self, level: list[Text], field: tuple[str, ...]) -> int:
        """Walks the values a level at a time, and so finds their depth too."""
        count = 0
        for _ in range(self.nesting + 1):
            count += sum(len(value) for value in level if isinstance(value, str))
            count += sum(value.bit_length() // 3 for value in level if isinstance(value, int))
            if not (nested := [value for value in level if isinstance(value, dict | list)]):
                return count
            level = [item for value in nested for item in value]
            level += [item for value in nested if isinstance(value, dict) for item in value.values()]
        raise RequestError(
            "invalid_request", f"{'.'.join(field)} is nested more than {self.nesting} levels deep.", field
        )

    @staticmethod
    def _over(count: int, unit: str, limit: int) -> str:
        return f"The request has {count} {unit}, and this server's limit is {limit}."

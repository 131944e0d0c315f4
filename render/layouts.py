"""Where a trained model's state, questions and options stand in blocks. docs/architecture.md compares the layouts."""

from dataclasses import dataclass

from schema_head.protocol import SetupError
from schema_head.render.blocks import Sharing


@dataclass(frozen=True)
class Fixed:
    """State and questions never meet in the backbone, so the questions' blocks are constant."""

    window_tokens: int  # A longer state is read in windows of at most this size.
    prefix: str = ""  # Before each window.
    max_row_tokens: int | None = None  # Of a window with its prefix and frame.


@dataclass(frozen=True)
class Branched:
    """The state's windows are parents, and each question and rotation is a child. The state is read once."""

    window_tokens: int
    group_options: int | None  # More options are listed in groups of at most this size.
    options_alone: bool  # A choice's are not listed: each is a child of its question, so their order cannot matter.

    def pairs(self, state_tokens: int) -> bool:
        return False

    def check(self, sharing: Sharing, kind: str, state_tokens: int) -> None:
        """Refuses a `kind` of backbone that could not read a state of so many tokens in this layout."""
        if sharing is Sharing.WINDOWS:
            return
        if self.options_alone or (self.pairs(0) and not self.pairs(state_tokens)):
            raise SetupError(f"options_apart and max_paired_tokens need a T5 encoder, and this backbone is a {kind}.")
        if not self.pairs(0) and sharing is Sharing.NONE:
            raise SetupError(
                f"This {kind} backbone cannot do the branched layout, which needs a T5 encoder or a full-attention "
                'causal model. Use layout = "paired".'
            )
        if not self.pairs(0) and self.window_tokens < state_tokens:
            raise SetupError(f"A {kind} cannot read a state in windows. Set window_tokens to max_state_tokens.")


@dataclass(frozen=True)
class Paired(Branched):
    """State and question make one block, so the state sees the question, and is read again for each."""

    most_tokens: int | None  # A longer state is branched.

    def pairs(self, state_tokens: int) -> bool:
        return self.most_tokens is None or state_tokens <= self.most_tokens


@dataclass(frozen=True)
class Selective(Paired):
    """A state that is too long to pair whole is not branched: each question is paired with its best passages."""

    passage_tokens: int

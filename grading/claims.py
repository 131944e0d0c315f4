"""Cuts an answer into the statements to check, each worded so that it can be read alone.

Every word of the answer ends up in a statement, in a title that statements are read with, or among the courtesies
and citations, which claim nothing.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from schema_head.grading import json_answers
from schema_head.grading.abstentions import parted
from schema_head.grading.citations import citation_marks, gives_credit, is_sources_title, names_source
from schema_head.grading.courtesies import assents, refers_on, substance
from schema_head.grading.json_answers import Group
from schema_head.grading.markdown import BOLD_LEVEL, Block, Code, Items, Line, Table, blocks, plain
from schema_head.grading.offsets import Source, blanked
from schema_head.grading.pronouns import referent, refers_back
from schema_head.grading.tables import named_rows
from schema_head.grading.thoughts import thoughts
from schema_head.grading.titles import announces, states, subject
from schema_head.render.prose import closed, words
from schema_head.render.sentences import sentences

FRAGMENT_WORDS = 5  # So short a sentence claims something only together with its question.
TITLE_WORDS = 8  # So short a line may be a title without being marked as one.
MOST_LEADS = 3  # In a row. An earlier lead-in is a statement by itself.
CELLS_AT_ONCE = 3  # Beside a row's first. One wrong value is lost among more.
FEW_LINES, LINES_AT_ONCE = 4, 8  # Of code. A few are commands, each of which is read alone.

_POINTS_ON = re.compile(r"\b(?:the following|as follows|below\W*$)", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_GAP = re.compile(r" (?=[.,!?](?: |$))")  # As a citation mark leaves it.
_LABEL = re.compile(r"([^:]{1,40}): (.+)")
_OWN_QUESTION = re.compile(r"(?!.*\b(?:you|your|help|else)\b).*\?", re.IGNORECASE)  # The answer goes on to answer it.
_STEPS = re.compile(r"\b(?:steps|instructions|how)\b", re.IGNORECASE)
_ASKS_HOW = re.compile(r"\W*how (?:do|can|to|should)\b", re.IGNORECASE)
_YES_OR_NO = re.compile(r"\W*(?:is|are|was|were|do|does|did|has|have|will|may|must|should|can(?! you)) ", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Statement:
    span: range  # In the answer.
    readings: tuple[str, ...]  # The context must back each.
    missing: tuple[str, ...] = ()  # What it says the context lacks.
    before: "Statement | None" = None  # What its pronoun refers to.
    fragment: bool = False  # It says little without the question.


@dataclass(frozen=True)
class Cut:
    statements: list[Statement]
    skipped: list[range]


@dataclass(eq=False)
class _Title:
    """A heading, lead-in or label."""

    subject: str
    span: range | None = None  # None if it is a part of a statement.
    level: float = 0
    for_fragments: bool = False  # It is the sentence before a list, which a whole sentence in that list does not need.
    steps: bool = False  # It announces steps. A model doubts a short one, unless it is called a step.
    used: bool = False
    above: Sequence["_Title"] = ()


_Titles = Sequence[_Title]


def cut(answer: str, question: str = "") -> Cut:
    """Splits an answer into the statements to check and the spans that claim nothing, each in the answer's order."""
    cutter = _Cutter(question)
    cutter.skipped += (hidden := thoughts(answer))
    cutter.text(Source(blanked(answer, hidden), range(len(answer) + 1)), ())
    statements = sorted(cutter.statements, key=lambda one: one.span.start)
    inside = {at for span in (*(one.span for one in statements), *cutter.skipped) for at in span}
    skipped = [*cutter.skipped, *(mark for mark in cutter.marks if mark.start not in inside)]
    return Cut(statements, sorted(skipped, key=lambda span: span.start))


@dataclass
class _Cutter:
    question: str
    statements: list[Statement] = field(default_factory=list)
    skipped: list[range] = field(default_factory=list)
    marks: list[range] = field(default_factory=list)
    _titles: list[_Title] = field(default_factory=list)
    _last: Statement | None = None
    _naming: str = ""  # The last sentence that does not refer back.
    _abstained: bool = False

    def text(self, source: Source, above: _Titles) -> None:
        first = len(self._titles)
        if (group := json_answers.parsed(source)) is not None:
            self._json(group, above)
        else:
            self._blocks(source, blocks(source.text), above, listed=False)
        # A title with no statement below it was never read, so it is a statement itself.
        for title in reversed(self._titles[first:]):
            if title.span and title.subject and not title.used:
                self._add(title.span, [title.subject], title.above)
            elif title.span:
                self.skipped.append(title.span)
        del self._titles[first:]

    def _blocks(
        self, source: Source, own: Sequence[Block], above: _Titles, *, listed: bool, item: bool = False
    ) -> None:
        """Cuts sibling blocks. `listed` says that they stand in a list of sources, and `item` that they are an item."""
        headings: _Titles = []
        leads: _Titles = []
        for before, block, after in zip_longest([None, *own[:-1]], own, own[1:]) if own else ():
            if not isinstance(block, Line):
                self._structure(source, block, [*above, *headings, *leads], listed)
                leads, listed = [], listed and item
            elif gives_credit(block.text, after_claims=bool(self.statements) and not item):
                self.skipped.append(source.place(block.span))
                listed = is_sources_title(block.text)
            elif text := _heading_text(block, after, leads):
                headings = _still_open(headings, leads, block.level)
                headings = [*headings, self._heading(source, block, text, [*above, *headings])]
                leads, listed, self._last = [], False, None
            else:
                if isinstance(before, Items | Table):  # A bold line heads only its list.
                    headings = [one for one in headings if one.level < BOLD_LEVEL - 0.5]
                heads = _may_head(source, before, block, after, item=item, led=bool(leads))
                if names_source(block.text, listed=listed):
                    self.skipped.append(source.place(block.span))
                elif lead := self._line(source, block, after, [*above, *headings], leads, heads):
                    leads = [*_unused(leads[-MOST_LEADS:]), lead]
                    continue
                if not (_adjoin(source, block, after) or _unused(leads)):
                    leads, listed = [], listed and item

    def _structure(self, source: Source, block: Items | Table | Code, titles: _Titles, listed: bool) -> None:
        if isinstance(block, Table):
            return self._table(source, block, titles)
        if isinstance(block, Code):
            return self._code(source, block, titles)
        if block.numbered and (_ASKS_HOW.match(self.question) or any(one.steps for one in titles)):
            titles = [*titles, _Title("One of the steps is this", for_fragments=True)]
        for blocks_of_item in block.items:
            self._blocks(source, blocks_of_item, titles, listed=listed, item=True)
        self._last = None

    def _heading(self, source: Source, line: Line, text: str, above: _Titles) -> _Title:
        """Makes a heading a title. If it states something, it is also checked by itself."""
        if not states(text):
            return self._title(source.place(line.span), text, above, line.level)
        self._line(source, line, None, above, (), heads=False)
        return _Title(subject(text), level=line.level)

    def _title(self, span: range, text: str, above: _Titles, level: int = 0) -> _Title:
        self._titles.append(_Title(subject(text), span, level, steps=bool(_STEPS.search(text)), above=above))
        self._last = None
        return self._titles[-1]

    def _line(
        self, source: Source, line: Line, after: Block | None, above: _Titles, leads: _Titles, heads: bool
    ) -> _Title | None:
        """Adds a line's sentences, and returns the last if it leads into what follows. `heads`: it may be a title."""
        marks = citation_marks(line.text)
        self.marks += [source.place(line.span[mark.start : mark.stop]) for mark in marks]
        text, titles, lead = blanked(line.text, marks), [*above, *leads], None
        spans = list(sentences(text))
        for own in spans:
            span, written = source.place(line.span[own.start : own.stop]), plain(text[own.start : own.stop])
            written = _GAP.sub("", written)
            said, last = substance(written), own is spans[-1] and after is not None
            if assents(written) and _YES_OR_NO.match(self.question) and not self.statements:
                said = "Yes."
            short = len(spans) == 1 and len(written.split()) <= TITLE_WORDS
            missing, clauses = parted(said)
            if not said or (self._abstained and refers_on(said)):
                self.skipped += [span] * any(map(str.isalnum, written))
                if last and len(spans) == 1 and _OWN_QUESTION.fullmatch(written):
                    lead = _Title(written)
            elif last and _leads_in(said, after, heads and short, abstains=bool(missing)):
                said, before = self._resolved(said) if subject(said) else (said, None)
                said = f"{before.readings[0]} {said}" if before else said
                lead = self._title(span, said, [*above, *_unused(leads)])
            elif announces(said) and not subject(said):
                self.skipped.append(span)
            else:
                if (label := _LABEL.fullmatch(said)) and not subject(label[1]):
                    self._sentence(span, label[2], *parted(label[2]), titles)
                else:
                    self._sentence(span, said, missing, clauses, titles)
                if label and own is spans[0]:
                    titles = [*titles, _Title(subject(label[1]))]
                if last and (line.level or not isinstance(after, Line)) and not missing:
                    lead = _Title(said.rstrip(".!"), for_fragments=not line.level)
        return lead

    def _resolved(self, said: str) -> tuple[str, Statement | None]:
        """Resolves a pronoun: puts the name that it means first, or else also returns the statement it refers to."""
        if not (self._last and refers_back(said)):
            self._naming = said
            return said, None
        name = referent(said, self._naming)
        return (f"{name}: {said}", None) if name else (said, self._last)

    def _sentence(self, span: range, said: str, missing: list[str], clauses: list[str], titles: _Titles) -> None:
        """Adds a sentence as a statement. `missing` and `clauses` are its parts, as `parted` gives them."""
        self._abstained |= bool(missing)
        texts = [one for one in map(substance, clauses) if one and not (missing and refers_on(one))]
        whole = said.endswith((".", "!")) and len(said.split()) > FRAGMENT_WORDS
        titles = [title for title in titles if not (title.for_fragments and whole)]
        if missing:
            named = " ".join(title.subject for title in titles if title.subject and not title.for_fragments)
            asked = self.question.strip() and f"this question: {self.question.strip().rstrip('?')}"
            topics = (f"{topic} ({named})" if topic and named else topic or named or asked for topic in missing)
            missing = list(filter(None, topics))
        if not texts and not missing:
            return self.skipped.append(span)  # As "I don't know" is, where it is unknown what was asked.
        first, before = self._resolved(texts[0]) if texts else ("", None)
        self._add(span, filter(None, [first, *texts[1:]]), titles, tuple(missing), before)

    def _add(
        self,
        span: range,
        texts: Iterable[str],
        titles: _Titles,
        missing: tuple[str, ...] = (),
        before: Statement | None = None,
    ) -> None:
        readings = tuple(dict.fromkeys(_titled(text, titles) for text in texts))
        for title in titles:
            title.used = True
        leans = any(len(one.split()) <= FRAGMENT_WORDS or refers_back(one) for one in readings)
        # After a whole sentence it is no reply to the question, beside which a model would find it better backed.
        replies = not self.statements or self.statements[-1].fragment
        fragment = leans and replies and not before and not any(title.subject for title in titles)
        self.statements.append(Statement(span, readings, missing, before, fragment))
        self._last = self.statements[-1] if readings else None

    def _table(self, source: Source, table: Table, titles: _Titles) -> None:
        """Adds a statement for each row. Its first value is read with each few of the others, as their subject."""
        titles = [title for title in titles if not title.for_fragments]
        for span, cells in named_rows(table):
            parts = (cells[at : at + CELLS_AT_ONCE] for at in range(1, max(2, len(cells)), CELLS_AT_ONCE))
            self._add(source.place(span), (", ".join([cells[0], *part]) for part in parts), titles)
        if not self.statements or self.statements[-1].span != source.place(table.header.span):
            self.skipped.append(source.place(table.header.span))
        self._last = None

    def _code(self, source: Source, code: Code, titles: _Titles) -> None:
        inner = source.part(code.span)
        if code.language in ("markdown", "md") or json_answers.parsed(inner) is not None:
            return self.text(inner, titles)
        lines = [line.strip() for line in inner.text.splitlines() if any(map(str.isalnum, line))] or [inner.text]
        step = 1 if len(lines) <= FEW_LINES else LINES_AT_ONCE
        parts = ("\n".join(lines[at : at + step]) for at in range(0, len(lines), step))
        self._add(source.place(code.span), parts, titles)
        self._last = None

    def _json(self, group: Group, titles: _Titles) -> None:
        """Adds each JSON value, with its keys as titles. A short first value is a title for the others too."""
        for at, (key, member) in enumerate(group):
            own = [*titles, _Title(subject(words(key)))]
            if isinstance(member, list):
                self._json(member, own)
                continue
            self._last = None
            span, count = member.place(range(len(member.text))), len(member.text.split())
            names = not at and own[-1].subject and 0 < count <= FRAGMENT_WORDS
            if _is_label(key or (titles[-1].subject if titles else ""), member.text):
                self.skipped += [span] * bool(span)
            elif names and not (states(member.text) or any(map(str.isdigit, member.text))):
                titles = [*titles, self._title(span, f"{words(key)}: {member.text}", titles)]
            else:
                if count == 1:
                    self._add(span, [member.text], own)
                else:
                    self.text(member, own)
                titles = [*titles, _Title(f"{words(key)}: {member.text}")] if names else titles


def _is_label(key: str, value: str) -> bool:
    """Whether a JSON value names the speaker or a source."""
    cited = is_sources_title(key) and gives_credit(f"{key}: {value}", after_claims=True)
    return cited or (key, value) == ("role", "assistant")


def _adjoin(source: Source, line: Block | None, after: Block | None) -> bool:
    """Whether both are lines, with no blank line between them."""
    if not (isinstance(line, Line) and isinstance(after, Line)):
        return False
    return source.text.count("\n", line.span.stop, after.start) < 2


def _may_head(source: Source, before: Block | None, line: Line, after: Block | None, *, item: bool, led: bool) -> bool:
    """Whether a line stands where an unmarked title would. `led` says that a lead-in is above it."""
    if _adjoin(source, before, line):
        return False
    if item or not isinstance(after, Line):
        return True
    # Right above a sentence or a labelled value, and not above others like itself.
    return not led and _adjoin(source, line, after) and (": " in after.text or after.text.endswith("."))


def _heading_text(line: Line, after: Block | None, leads: _Titles) -> str:
    """A heading's words, or nothing for any other line. Bold text after a lead-in answers it, unless a list follows."""
    bold = line.level == BOLD_LEVEL
    if not (line.level and after) or (bold and leads and not isinstance(after, Items | Table)):
        return ""
    text = plain(line.text)
    return text if substance(text) and not (bold and states(text)) else ""


def _still_open(headings: _Titles, leads: _Titles, level: int) -> _Titles:
    """The titles that hold under a new heading. A lead-in to several sections is ranked just above them all."""
    for lead in (waiting := _unused(leads)):
        lead.level = level - 0.5
    return [*(one for one in headings if one.level < level), *waiting]


def _unused(titles: _Titles) -> _Titles:
    return [one for one in titles if not one.used]


def _leads_in(said: str, after: Block | None, may_be_title: bool, *, abstains: bool) -> bool:
    """Whether a line's last sentence introduces the block after it."""
    if said.endswith((":", "\uff1a")) or announces(said):
        return not abstains
    points_on = _POINTS_ON.search(said) and not isinstance(after, Line)
    return bool(points_on) or (may_be_title and not states(said) and said[-1].isalnum())


def _titled(text: str, titles: _Titles) -> str:
    """Puts the titles before the text, except those whose words it has already."""
    for title in reversed(titles):
        if not _words_of(title.subject).isspace() and _words_of(title.subject) not in _words_of(text):
            text = f"{title.subject}: {text}"
    return closed(text)


def _words_of(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.casefold()))} "

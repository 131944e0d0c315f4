"""Parses an answer's Markdown into a tree of blocks, each of which knows where it stands in the answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.tree import SyntaxTreeNode

# Without these rules, indented prose is not code, and no line vanishes as a link's definition.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "reference"])

_CODE = r"(?P<code>`+[^`]*`+)"
_BLOCK_TAG = r"(?P<block></(?:p|li|div|h[1-6]|tr)>|<[ou]l>)"
_TAG = r"(?P<tag></?(?:p|li|div|h[1-6]|t[rdh]|table|thead|tbody|[ou]l|br|b|i|u|em|strong|span|answer) ?/?>)"
_BULLET = r"^[ \t]*(?P<bullet>[\u2022\u25e6\u25aa\u25cf\u2023\u00b7\u2013])(?= )"
_FOREIGN = re.compile("|".join((_CODE, _BLOCK_TAG, _TAG, _BULLET, r"(?P<ending>\r\n?)")), re.MULTILINE)

_TICK = re.compile(r"(?:([\u2713\u2714\u2705])|[\u2717\u2718\u274c])\ufe0f?(?=$)|[\u2717\u2718\u274c]\ufe0f?")
_LABELLED = re.compile(r"[*_]*[^\s:.][^:.]{0,30}:[*_]*(\s|$)|\[\^?\d+\]|\(?\w[.)]\s")
_BOLD = re.compile(r"(\*\*|__)[^*_]+\1:?")
_OPEN_END = re.compile(r"(,|\b(an?|the|of|to|in|on|at|by|for|from|with|and|or|is|are|was|were|than|as))$")


@dataclass(frozen=True)
class Line:
    """Running text. `text` is as long as its place in the answer, with blanks for its line breaks."""

    start: int
    text: str
    level: int = 0  # Of a heading. A line that is all bold counts as the lowest.

    @property
    def span(self) -> range:
        return range(self.start, self.start + len(self.text))


@dataclass(frozen=True)
class Row:
    span: range
    cells: list[str]


@dataclass(frozen=True)
class Table:
    header: Row
    rows: list[Row]


@dataclass(frozen=True)
class Code:
    span: range
    language: str


@dataclass(frozen=True)
class Items:
    items: list[list["Block"]]
    numbered: bool


Block = Line | Table | Code | Items
BOLD_LEVEL = 7


def blocks(text: str) -> list[Block]:
    reader = _Reader(_FOREIGN.sub(_as_markdown, text))
    return [*reader.blocks(SyntaxTreeNode(_PARSER.parse(reader.text)).children), *reader.unread()]


def plain(text: str) -> str:
    """The words of some running text, without its emphasis. A link keeps its address, and a tick becomes yes."""
    parts, address = [], ""
    for token in _PARSER.parseInline(text)[0].children or ():
        if token.type == "link_open":
            address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
        parts.append(address if token.type == "link_close" else token.content or " " * token.type.endswith("break"))
    text = "".join(parts).replace("**", "")  # Bold may begin in one sentence and end in another.
    return " ".join(_TICK.sub(lambda tick: "yes" if tick[1] else "no", text).split())


def _as_markdown(found: re.Match[str]) -> str:
    """Rewrites an HTML tag, round bullet or Windows line end as Markdown of the same length."""
    if found["bullet"]:
        return f"{found[0][:-1]}-"
    if found[0] == "<li>":
        return "\n\n- "
    if found["code"]:
        return found[0].replace("\r\n", " \n").replace("\r", "\n")
    return ("\n\n" if found["block"] else "\n" if found["ending"] else "").rjust(len(found[0]))


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self._lines = text, text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._read: set[int] = set()
        self._numbers = {-1, 0}  # Of list items so far.

    def blocks(self, nodes: Sequence[SyntaxTreeNode]) -> Iterator[Block]:
        for node in nodes:
            first, last = node.map or (0, 0)
            if node.type == "blockquote":
                yield from self.blocks(node.children)
                continue
            if node.type.endswith("_list"):
                yield Items([self._item(item) for item in node.children], node.type == "ordered_list")
                continue
            self._read.update(range(first, last))
            if node.type == "table":
                yield Table(self._row(first), [self._row(line) for line in range(first + 2, last)])
            elif node.type == "fence":
                inner = min(first + 1 + len(node.content.removesuffix("\n").split("\n")), last)
                if span := self._stripped(self._starts[first + 1], self._starts[inner]):
                    yield Code(span, node.info.strip().casefold())
                if not span or len(node.info.split()) > 1:
                    self._read.remove(first)
            elif node.children:
                level = int(node.tag[1]) if node.type == "heading" else 0
                yield from self._joined(node.children[0].content, self._starts[first], level)

    def unread(self) -> Iterator[Line]:
        """Lines with words or numbers that the parser left out, such as those of a list that nests too deeply."""
        for number, line in enumerate(self._lines):
            if number not in self._read and any(map(str.isalnum, line)):
                yield Line(self._starts[number], line)

    def _item(self, node: SyntaxTreeNode) -> list[Block]:
        """A list item's blocks. A number that does not count the items, such as a year, is kept as text."""
        own, (first, _) = list(self.blocks(node.children)), node.map or (0, 0)
        self._read.update([first] if own else [])
        if not node.info:
            return own
        if own and int(node.info) - 1 in self._numbers:
            self._numbers.add(int(node.info))
            return own
        self._read.add(first)
        start = self.text.index(node.info, self._starts[first])
        if own and isinstance(line := own[0], Line):
            return [Line(start, self.text[start : line.start].replace("\n", " ") + line.text), *own[1:]]
        return [Line(start, node.info), *own]

    def _row(self, line: int) -> Row:
        span = self._stripped(self._starts[line], self._starts[line + 1])
        text = self.text[span.start : span.stop].lstrip("> ").removeprefix("|").removesuffix("|")
        return Row(span, [cell.strip() for cell in escapedSplit(text)])

    def _stripped(self, start: int, stop: int) -> range:
        text = self.text[start:stop]
        return range(start := start + len(text) - len(text.lstrip()), start + len(text.strip()))

    def _joined(self, content: str, at: int, level: int) -> Iterator[Line]:
        """A paragraph's lines, with wrapped ones joined again."""
        lines = []
        for text in filter(None, map(str.strip, content.split("\n"))):
            at = self.text.replace("\0", "\ufffd").index(text, at) if "\ufffd" in text else self.text.index(text, at)
            lines.append(Line(at, text))
            at += len(text)
        width = max((len(line.text) for line in lines), default=0)
        cuts = [at for at, (one, after) in enumerate(pairwise(lines), 1) if not _wraps(one.text, after.text, width)]
        for first, last in pairwise([0, *cuts, len(lines)] if lines else []):
            text = ""
            for line in lines[first:last]:
                text = text.ljust(line.start - lines[first].start) + line.text
            yield Line(lines[first].start, text, level or BOLD_LEVEL * bool(_BOLD.fullmatch(text)))


def _wraps(line: str, after: str, width: int) -> bool:
    """Whether the second line goes on with the first."""
    if line.rstrip("*_").endswith((":", "\uff1a")) or _BOLD.fullmatch(line):
        return False
    if _OPEN_END.search(line[-8:]):
        return True
    if _LABELLED.match(after) or _BOLD.fullmatch(after) or not (after[0].isalnum() or line[0].isalnum()):
        return False
    short = len(line) + 1 + len(after.split()[0]) <= max(width, 30)  # The next word would have fitted.
    return after[0].islower() or not short or (not after[0].isupper() and line[-1].isalpha())

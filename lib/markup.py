"""The words of a question's body, whether it was stored as HTML, Markdown or plain text."""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

_BLOCK = (
    "p|pre|li|ul|ol|br|hr|blockquote|h[1-6]|div|img|dl|dt|dd|table|thead|tbody|tfoot|tr|td|th|caption"
    "|details|summary|section|article|figure|figcaption|center|html|body"
)
_INLINE = "code|a|strong|em|b|i|u|s|kbd|sub|sup|del|ins|strike|span|font|tt|small|big|mark|abbr|cite|samp|var"
_TAG_END = r"(?:\s*/?>|\s+[\w:-]+\s*=)"  # so that `a<b && c>d` is no tag

OPENS_AS_HTML = re.compile(rf"(?:\s*+<!--(?:(?!-->).)*+-->)*+\s*+<(?:{_BLOCK}){_TAG_END}", re.I | re.S)
SURE_TAG = re.compile(rf"</(?:{_BLOCK}|{_INLINE})>|<(?:br|hr)\s*/?>|<img\s+\w+=", re.I)
# The group is a sign of Markdown code. Inside an element it is only a writer's slip that was rendered as text.
BETWEEN_ELEMENTS = re.compile(
    r"<pre[\s>].*?(?:</pre>|\Z)|<(?:p|li|td|h\d|code)\b(?:(?!\n\r?\n|</?(?:p|pre|li|td|h\d)\b).)*+"
    r"|(`|~~~)",
    re.S | re.I,
)
# The tags of the elements in which indentation is layout, and the start of each paragraph.
PARAGRAPHS = re.compile(
    r"<(?P<slash>/?)(?:p|pre|ul|ol|dl|blockquote|div|table|section|article|figure|center|body|html)[\s>]"
    r"|\n[ \t]*+\r?\n(?:(?P<indented> {4}|\t)|(?P<prose>(?=[^\s<])))",
    re.I,
)
# Whichever opens first holds: a comment inside code is code, and code inside a comment is not.
SPANS = re.compile(
    r"<!--(?:(?!<!--).)*?-->|(?P<html><pre[\s>](?:(?!<pre).)*?</pre>|<code>(?:(?!<code).)*?</code>)"
    r"|(?P<code>```.*?```|(?<!`)(?P<ticks>`{1,2})[^`\n][^\n]*?(?P=ticks)|^(?:> ?)*(?: {4}|\t)[^\n]*)",
    re.S | re.M,
)
BLOCK_TAG = re.compile(rf"<(?=/?(?:{_BLOCK})[\s/>])", re.I)
NOT_A_TAG = re.compile(rf"<(?!/?(?:{_BLOCK}|{_INLINE}){_TAG_END}|!--)", re.I)
USUAL_TAGS = {"<p>": " ", "</p>": " ", "<pre>": " ", "</pre>": " ", "<code>": "", "</code>": ""}
BLOCK_PARSER = MarkdownIt().disable("inline")
MOST_TAGS = 10_000  # the parser's time grows with the square of the depth


def fold(text: str) -> str:
    return " ".join(text.split())


def plain_text(body: str) -> str:
    """Markup gone, code kept, white space folded. `List<Foo>` or `<script>` in prose stays as text."""
    if not _is_rendered(body):
        pieces = list(_pieces(body)) if "<" in body else [(body, True)]
        if not any(SURE_TAG.search(text) for text, is_code in pieces if not is_code) and body[:3] != "<p>":
            return fold("".join(text for text, _ in pieces))
        body = "".join(html.escape(text) if is_code else text for text, is_code in pieces)
    for tag, gap in USUAL_TAGS.items():  # most bodies have no others, and then need no parser
        body = body.replace(tag, gap)
    if "<" not in body and "&" not in body:
        return fold(body)
    body = BLOCK_TAG.sub(" <", NOT_A_TAG.sub("&lt;", body))
    if body.count("<") > MOST_TAGS:
        return fold(html.unescape(re.sub(r"<[^<>]*>", "", body)))
    root = LexborHTMLParser(body).root
    return fold(root.text()) if root else ""


def _is_rendered(body: str) -> bool:
    """True for HTML from end to end. Markdown may open with a tag too, and "<div> will not centre" does."""
    if not (OPENS_AS_HTML.match(body) and SURE_TAG.search(body)):
        return False
    if ("`" in body or "~~~" in body) and any(BETWEEN_ELEMENTS.findall(body)):
        return False
    return not (("    " in body or "\t" in body) and _has_indented_code(body))


def _has_indented_code(body: str) -> bool:
    """Whether an indented block stands between the elements. Where HTML opens indented, so must bare prose."""
    if re.search(r"</p>\s*<p>", body):  # only a program wraps every paragraph
        return False
    depth, sign = 0, "prose" if body.lstrip("\r\n")[0].isspace() else "indented"
    for found in PARAGRAPHS.finditer(body):
        if found["slash"] is not None:
            depth += -1 if found["slash"] else 1
        elif depth == 0 and found[sign] is not None:
            return True
    return False


def _pieces(body: str) -> Iterator[tuple[str, bool]]:
    """A Markdown text without its comments, in pieces that are code or are not.

    It is not rendered, as that would take the underscores from a plain text's `__init__`.
    """
    lines, done = re.split(r"(?<=\n)|(?<=\r)(?!\n)", body), 0
    fences = [token.map for token in BLOCK_PARSER.parse(body) if token.type == "fence" and token.map]
    for start, end in [*fences, [len(lines)] * 2]:
        prose, at = "".join(lines[done:start]), 0
        for span in SPANS.finditer(prose):
            yield prose[at : span.start()], False
            yield span["code"] or span["html"] or " ", bool(span["code"])
            at = span.end()
        yield prose[at:], False
        yield "".join(lines[start:end]), True
        done = end

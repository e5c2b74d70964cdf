"""The words of a question's body, whether it was stored as HTML, Markdown or plain text."""

import html
import re

from selectolax.lexbor import LexborHTMLParser

_BLOCK = (
    "p|pre|li|ul|ol|br|hr|blockquote|h[1-6]|div|img|dl|dt|dd|table|thead|tbody|tfoot|tr|td|th|caption"
    "|details|summary|section|article|figure|figcaption|center|html|body"
)
_INLINE = "code|a|strong|em|b|i|u|s|kbd|sub|sup|del|ins|strike|span|font|tt|small|big|mark|abbr|cite|samp|var"
_TAG_END = r"(?:\s*/?>|\s+[\w:-]+\s*=)"  # so that `a<b && c>d` is no tag

OPENS_AS_HTML = re.compile(rf"\s*<(?:(?:{_BLOCK}){_TAG_END}|!--)", re.I)
SURE_TAG = re.compile(rf"</(?:{_BLOCK}|{_INLINE})>|<(?:br|hr)\s*/?>|<img\s+\w+=", re.I)
MARKDOWN_CODE = re.compile(r"```.*?```|`[^`\n]+`|^(?: {4}|\t)[^\n]*", re.S | re.M)
BLOCK_TAG = re.compile(rf"<(?=/?(?:{_BLOCK})[\s/>])", re.I)
NOT_A_TAG = re.compile(rf"<(?!/?(?:{_BLOCK}|{_INLINE}){_TAG_END}|!--)", re.I)
USUAL_TAGS = {"<p>": " ", "</p>": " ", "<pre>": " ", "</pre>": " ", "<code>": "", "</code>": ""}
MOST_TAGS = 10_000  # the parser's time grows with the square of the depth


def fold(text: str) -> str:
    return " ".join(text.split())


def plain_text(body: str) -> str:
    """Markup gone, code kept, white space folded. `List<Foo>` or `<script>` in prose stays as text."""
    # "<div> will not centre" opens with a tag too, but closes none.
    if not (body.startswith("<p>") or (OPENS_AS_HTML.match(body) and SURE_TAG.search(body))):
        if not SURE_TAG.search(MARKDOWN_CODE.sub("", body)):
            return fold(body)
        if "</code>" not in body:
            body = MARKDOWN_CODE.sub(lambda code: html.escape(code[0]), body)
    for tag, gap in USUAL_TAGS.items():  # most bodies have no others, and then need no parser
        body = body.replace(tag, gap)
    if "<" not in body and "&" not in body:
        return fold(body)
    body = BLOCK_TAG.sub(" <", NOT_A_TAG.sub("&lt;", body))
    if body.count("<") > MOST_TAGS:
        return fold(html.unescape(re.sub(r"<[^<>]*>", "", body)))
    root = LexborHTMLParser(body).root
    return fold(root.text()) if root else ""

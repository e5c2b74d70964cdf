import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lib.markup import plain_text


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>One</p><p>Two<br>three</p><ul><li>a</li><li>b</li></ul>", "One Two three a b"),
        ("<p>un<b>break</b>able <code>map</code>s</p>", "unbreakable maps"),
        ("<pre><code>Set&lt;Bar&gt; s; m &lt; n &amp;&amp; k\n</code></pre>ok", "Set<Bar> s; m < n && k ok"),
        ("<p>&amp;lt; stays escaped once</p>", "&lt; stays escaped once"),
        ('<p>Élan&nbsp;<a href="x" title="a > b">Vital</a></p><!-- language: c -->', "Élan Vital"),
        ("<table><tr><td>a</td><td>b</td></tr></table>", "a b"),
        ("Some <b>bold</b> words and `<i>code</i>`", "Some bold words and `<i>code</i>`"),
        ("<p>Is Set<Bar> or <script> lost?</p><p>No</p>", "Is Set<Bar> or <script> lost? No"),
        ("<!-- Search first. -->\n### Steps\nClick it.", "### Steps Click it."),
        ("Before\n<!--\n```\nan example\n```\n-->\nafter `<!-- kept -->`", "Before after `<!-- kept -->`"),
        ("<p>Report</p>\n\n```html\n<b>Save</b> &amp;\n```", "Report ```html <b>Save</b> &amp; ```"),
        ("<details>\n\n~~~\n<i>x</i>\n~~~\n\n</details>", "~~~ <i>x</i> ~~~"),
        ("<p>Report</p>\n\n- a\n\n  ````\n  <b>x</b>\n  ```\n  ````", "Report - a ```` <b>x</b> ``` ````"),
        ("See <code>a&lt;b</code>, `<b>c</b>` and __init__", "See a<b, `<b>c</b>` and __init__"),
        ("<p>Log:\n```one</p>\n\n<p>two &lt;</p>\n", "Log: ```one two <"),
        ("<div>\n    <p>Hello &amp; bye</p>\n</div>\nThanks", "Hello & bye Thanks"),
        ("<!-- a -->\n### Code\n```\n<p>hi</p>\n```\n<!-- b -->", "### Code ``` <p>hi</p> ```"),
        ("<h2>Bug</h2>\n\nUse `<b>y</b>`\n\n<img src=x>", "Bug Use `<b>y</b>`"),
        ("<details>\n<summary>Log</summary>\n\n    <b>x</b>\n\n</details>", "Log <b>x</b>"),
        ("<!-- Be brief. -->\r\n\r\n\t<div>x</div>\r\n", "<div>x</div>"),
        ("<p>Report</p>\n\n    <ul>\n\n    <li>a</li></ul>", "Report <ul> <li>a</li></ul>"),
        ("    <div>x</div>\n\nWhy is it blank?", "<div>x</div> Why is it blank?"),
        ("You said:\n>     <b>x</b>", "You said: > <b>x</b>"),
        ("<div>\n\n    <p>One</p>\n\n    <p>two</p>\n\n</div>", "One two"),
        ("\n    <p>Cut from\n\na page</p>\n\n    <p>indented</p>", "Cut from a page indented"),
        ("<p>One</p>\n\n<p>two</p>\n\n    <h2>pasted</h2>", "One two pasted"),
        ("", ""),
    ],
)
def test_markup_goes_and_words_stay(body, text):
    assert plain_text(body) == text


@pytest.mark.parametrize(
    "body",
    [
        "Set<Bar> s",
        "m < n and m<b && k>j",
        "Where does a <script> tag go?\nIn the head?",
        "<script>alert(1)</script>",
        "<div> will not centre",
        "Try\n```\n<div>x</div>\n```\nor `<b>y</b>`",
        "Like so:\n\n    <p>indented</p>\n",
        "$x$ =1+1 R&D",
    ],
)
def test_plain_text_and_markdown_keep_their_text(body):
    assert plain_text(body) == " ".join(body.split())


def test_deep_nesting_is_read_without_the_parser():
    assert plain_text("<div>" * 50_000 + "deep &amp; down" + "</div>" * 50_000) == "deep & down"


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab<>&;/p \n\"'é#1`"))
def test_escaped_code_comes_back(code):
    assert plain_text(f"<pre><code>{html.escape(code)}</code></pre>") == " ".join(code.split())

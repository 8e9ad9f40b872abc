"""How a row's text is cut into passages, and what each shows. The index relies on these rules, and stores no text."""

import html
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_agent.runtime.indexing.passages import render, split, visible

PROSE = ["a", "é", "語", "😀", " ", "\n\n", "\r\n\r\n", "\n", ". ", "。", "\u00a0", "a < b"]
MARKUP = [
    *("<p>", "</p>", "<b>", "</b>", "<br>", "<h2>", "</h2>", "<table>", "</table>", "<tr>", "<th>", "<td>", "<svg>"),
    *("<script>", "</script>", "<style>a{}", "</style>", "<!--", "-->", "<div hidden>", "</div>", "<title>", "</svg>"),
    *("<a href='", "'>", '<img alt="', '">', "<", ">", "</", "<![", "<![endif]>", "<?xml", "<!DOCTYPE html>", "\\"),
    *("&amp;", "&#x8A9E;", "&#xD800;", "&#0;", "&nbsp;", "&", "`", "\n```\n", "\n# ", "\n|a|b|\n|-|-|\n", "\n===\n"),
]


def texts(pieces):
    runs = st.lists(st.tuples(st.sampled_from(pieces), st.sampled_from([1, 1, 2, 30, 250, 900])), max_size=25)
    return runs.map(lambda runs: "".join(piece * times for piece, times in runs))


def pieces_of(body, passage):
    """What a search cuts out of the row."""
    starts, sizes = passage.spans[::2], passage.spans[1::2]
    return [body.encode()[start - 1 : start - 1 + size].decode() for start, size in zip(starts, sizes, strict=True)]


@given(texts([*PROSE, "\n# ", "\n|a|b|\n|-|-|\n", "\n|é|語|", "\n===\n", "\n```\n"]))
def test_passages_tile_a_text_without_html(body):
    own = [pieces_of(body, passage)[-1] for passage in split(body)]
    assert "".join(own) == body
    assert max(len(piece.encode()) for piece in own) <= (3000 if len(own) == 1 else 2000)


@given(texts(PROSE + MARKUP))
def test_any_passage_can_be_made_again_from_its_spans(body):
    passages = split(body)
    assert passages
    for passage in passages:
        assert render(pieces_of(body, passage), passage.is_html) == passage.text
        assert "\0" not in passage.text and passage.text.encode().decode() == passage.text


WORDS = st.lists(st.sampled_from(["tent", "café", "語", "a<b", "R&D", "<large", "sum>"]), min_size=1, max_size=6).map(
    " ".join
)
SHOWN = ["<p>{}</p>", "<li class='x > y'>{} ", "<div><B>{}</B></div>\r\n", '<a title="<b>" href=/a?b=1&c>{}</a> ']
UNSEEN = [
    "<script>x('</p>{}')</script>",
    "<!-- <p>{} -->",
    "<div hidden><div>{}</div>{}</div>",
    "<style>a{{{}}}</style>",
]


@given(st.lists(st.tuples(st.sampled_from(SHOWN + UNSEEN), WORDS, st.sampled_from([1, 1, 20, 150])), max_size=12))
def test_the_passages_of_a_page_hold_each_visible_word_once(parts):
    body, seen = "<!DOCTYPE html>", []
    for template, words, times in parts:
        escaped = html.escape(" ".join([words] * times)).encode("ascii", "xmlcharrefreplace").decode()
        body += template.format(escaped, escaped)
        seen += words.split() * times if template in SHOWN else []
    passages = split(body)
    assert [word for passage in passages for word in passage.text.split()] == seen
    assert max(len(passage.text.encode()) for passage in passages) <= 3000


def test_prose_is_cut_where_the_released_version_cut_it(db):
    """Stored embeddings survive an upgrade only for passages that stay the same."""
    show = ["git", "show", "2625d0a:sql/internal/060_search.sql"]
    released = subprocess.run(show, capture_output=True, text=True, check=True).stdout
    (function,) = re.findall(r"FUNCTION data_agent_internal\.search_split(\(.*?\n\$\$;)", released, re.DOTALL)
    db.postgres.do(f"CREATE FUNCTION released_split{function}")

    @given(texts(PROSE))
    def check(body):
        expected = db.postgres.rows("SELECT ARRAY[start, size], passage FROM released_split(%s)", body)
        assert [(passage.spans, passage.text) for passage in split(body)] == expected

    check()


@pytest.mark.parametrize(
    "text",
    [
        "Pay if a <large sum> is due",
        "if a<b and c>d, or a < b",
        "Mira <mira@example.org>, <https://example.org/a?b=1&copy=2>, <your-name>",
        "Remove the <script> tag <!-- too",
        '<order id="7"><item>Kettle</item><style>Modern</style></order>',
        'Write `<div class="x">` or\n```html\n<p>Hi</p>\n```',
        "R&D; &copyright;",
    ],
)
def test_text_that_only_looks_like_html_stays_whole(text):
    assert visible(text) == text
    assert visible(f"<p>Kettles</p>\n\n{text}") == f"Kettles\n\n{text}"


def test_xml_and_a_mention_of_a_tag_do_not_make_a_text_html():
    text = "<order><title>Kettle</title><style>Modern</style></order> Use <b> for bold."
    assert visible(text) == text


@pytest.mark.parametrize(
    "source, shown",
    [
        ("Ket<b>tles</b><br>leak<img src=a.png>now", "Kettles\nleak now"),
        ("<table><tr><th>Part</th>\n<th>Price<tr><td>Lid<td>3</table>", "Part | Price\nLid | 3"),
        ("| <b>Lid</b><br>blue | 3 |\n| Pot | 4 |", "| Lid blue | 3 |\n| Pot | 4 |"),
        ('<p style="DISPLAY: none">Preview</p><price-tag size=2>3</price-tag><o:p></o:p>', "3"),
        ("<p>Lid</p><div hidden>Pot\n\nNext column", "Lid\n\nPot\n\nNext column"),
        ('<p>Lid<svg><path d="M0"/><text>icon</text></svg></p>', "Lid"),
        (r'{"a": "<span style=\"color: red\">Lid</span>"}', '{"a": "Lid"}'),
        ("&lt;p&gt;a&nbsp;b&#8217;s&lt;/p&gt;", "<p>a b’s</p>"),
    ],
)
def test_what_html_shows(source, shown):
    assert visible(source) == shown


@pytest.mark.parametrize("opening", ["<a ", '<a x="', "<!--", "<script>", "<div hidden>", "<table>", "&#", "|", "`"])
def test_a_megabyte_of_unclosed_markup_loses_no_text(opening):
    body = "<p>Kettles</p>" + opening * (1_000_000 // max(8, len(opening))) + " leak"
    passages = split(body)
    assert passages[0].text.startswith("Kettles") and passages[-1].text.endswith("leak")

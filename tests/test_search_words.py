"""What a search finds in business documents: codes, accents, any script, HTML, JSON and tables."""

import json
import unicodedata

import pytest

from support.database import answer
from support.searching import found, hits
from support.sql_ascii import shop_in_sql_ascii

# For each language: documents, with the queries that find each of them first.
FOUND = {
    "english": {
        "Your order PO-4471 has shipped.": ["4471", "PO-4471", "po4471", "PO‑4471"],
        "Write to mira.holt@example.org.": ["Mira Holt", "mira.holt@example.org"],
        "Edit /etc/postgresql.conf and/or restart": ["postgresql", "postgresql.conf", "restarting"],
        "We hold ISO-9001.": ["ISO 9001", "ISO9001"],
        "See INV/2031/077, report2029 or max_wal_size": ["INV/2031/077", "2031", "reports", "2029", "wal"],
        "It came to 8812.50, by e-mail": ["8812.50", "8812", "email"],
        "Offices in Zu\u0308rich, São Paulo and Montreal": ["Zürich", "zurich", "Sao", "Montréal"],
        "Łódź, Tromsø, Đà Nẵng, Gießen, İzmir": ["lodz", "TROMSO", "da nang", "Giessen", "izmir"],
        "ﬁnancing co\u00adope\u200bration with ＡＣＭＥ": ["finance", "cooperating", "acme"],
        "Widgex™ revenue¹ rose—slowly": ["widgex", "revenues", "slowly"],
        "我们的退货政策适用于SKU8841商品。": ["退货政策", "SKU8841", "8841", "退", "商品"],
        "猫がデータベースを壊した": ["データベース", "ﾃﾞｰﾀﾍﾞｰｽ", "猫"],
        "환불 정책을 읽으세요": ["정책", unicodedata.normalize("NFD", "환불")],
        "นโยบายการคืนสินค้า": ["คืนสินค้า"],
        "वापसी नीति كَتَبَ שָׁלוֹם": ["नीति", "كتب", "שלום"],
        '<div class="warranty" style="color: red">Kettles</div>': ["kettle"],
        "A caf&eacute; in K&#246;ln": ["café", "cafe", "Köln"],
        "Pay if a <large sum> is due to <ann@sample.net>": ["large", "ann"],
        json.dumps({"note": "Dear team,\nboilers\tdrip in Genève 𠮷"}): ["boiler", "drip", "geneve", "𠮷"],
        "x" * 5000: ["x" * 5000],
    },
    "german": {"Die Häuser für Fußgänger": ["Haus", "Hauser", "Fussganger"], "Grosse Baume": ["große", "Bäume"]},
    "french": {"Les élèves ont été reçus": ["élève", "eleves", "recus"], "Un hotel": ["hôtels"]},
    "spanish": {"Más información": ["informacion", "informaciones"], "Una cancion": ["canción"]},
    "russian": {"Ещё зелёные ёлки": ["елка", "ЗЕЛЕНЫЙ"], "Новый музей": ["музеи", "новая"]},
}
NOT_FOUND = {
    "english": ["red warranty", "div", "eacute", "u00e8ve", "the", "4472", "50", "नेता", "テヘ"],
    "german": ["für", "die"],
    "french": ["été"],
    "spanish": ["más"],
    "russian": ["и"],
}


def serve(shop, documents, **spec):
    """The documents' ids are their places, from 0."""
    shop.owner.do("DROP TABLE IF EXISTS shop.texts CASCADE; CREATE TABLE shop.texts (id int, title text, body text)")
    spec = {"table": "texts", "id_column": "id", "title_column": "title", "text_columns": "body"} | spec
    # Half of them are read by the build, and half by the trigger.
    for place, document in enumerate(documents):
        if place == len(documents) // 2:
            shop.owner.create("search_service", "shop.finder", spec, replace=True)
        shop.owner.do("INSERT INTO shop.texts (id, body) VALUES (%s, %s)", place, document)
    return shop.owner


def check_languages(shop):
    for language, queries in FOUND.items():
        session = serve(shop, list(queries), language=language)
        for place, each in enumerate(queries.values()):
            assert {query: found(session, query)[:1] for query in each} == {query: [str(place)] for query in each}
        assert [query for query in NOT_FOUND[language] if found(session, query)] == []


def test_what_people_type_finds_the_document(shop):
    check_languages(shop)


def test_it_does_in_sql_ascii_too(cluster, model):
    with shop_in_sql_ascii(cluster, model) as shop:
        check_languages(shop)


@pytest.mark.parametrize(
    "query, scattered, whole",
    [
        ("PO-4471", "PO-1200 for room 4471", "Please confirm PO-4471 today"),
        (
            "mira.holt@example.org",
            "mira.lind@example.org, jo.holt@example.org",
            "Ask mira.holt@example.org or phone us",
        ),
        ("12-345", "123-45, 12 or 345", "Part 12-345 is back in stock"),
        ("退货政策", "政府对货物退税的策略", "我们的退货政策很简单"),
    ],
)
def test_the_whole_ranks_above_its_scattered_parts(shop, query, scattered, whole):
    assert found(serve(shop, [scattered, whole, scattered]), query)[0] == "1"


def test_only_visible_text_is_quoted(shop):
    page = "<html><style>p {color: red}</style><script>track('<p>kettle')</script><p>Caf&eacute; <b>kettles</b></p>"
    session = serve(shop, [page, page.replace("</style>", "</style>" + "<p>Filler text.</p>" * 400)])
    session.do("UPDATE shop.texts SET title = '<i class=\"blue\">Pots</i> &amp; pans'")
    short, long = hits(session, "kettle")
    assert short["text"] == "Café kettles"
    assert long["text"].endswith("Filler text.\n\nCafé kettles") and "<" not in long["text"]
    assert found(session, "track color blue amp") == []


ROWS = [(f"Hinge{number}", "Brass. Sold in pairs, café style") for number in range(100, 500)]
MARKDOWN = "# Shop\n\n## Prices\n\n| Part | Notes |\n|---|---|\n" + "".join(f"| {a} | {b} |\n" for a, b in ROWS)
MARKDOWN += "\nDelivery\n--------\n\n```\n# a comment\n```\n\n" + "Vans leave at nine. " * 300 + "Bicycles too."
HTML = "<h1>Shop</h1>\n<h2>Prices</h2>\n<table>\n<tr><th>Part</th><th>Notes</th></tr>\n"
HTML += "".join(f"<tr><td>{a}</td><td>{b}</td></tr>\n" for a, b in ROWS)
HTML += "</table>\n<h2>Delivery</h2>\n<p>" + "Vans leave at nine. " * 300 + "Bicycles too.</p>"
SAVED_AS = {
    "as it is": str,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text.partition("\n")[2].lstrip(),
    "NBSP": lambda text: text.replace(" ", "\u00a0"),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize(
    "document, heading, header, row",
    [
        (MARKDOWN, "## Prices", ["| Part | Notes |", "|---|---|"], "| {} | {} |"),
        (HTML, "Prices", ["Part | Notes"], "{} | {}"),
    ],
    ids=["Markdown", "HTML"],
)
def test_passages_carry_their_heading_and_their_tables_header(shop, document, heading, header, row):
    def lines(hit):
        return unicodedata.normalize("NFKC", hit["text"]).lstrip("\ufeff").splitlines()

    session = serve(shop, [save(document) for save in SAVED_AS.values()])
    late = hits(session, "hinge377")
    assert len(late) == len(SAVED_AS)
    for hit in late:
        assert lines(hit)[: 1 + len(header)] == [heading, *header], hit["doc_id"]
        # The cuts fall between rows.
        assert set(lines(hit)[1 + len(header) :]) <= {row.format(*each) for each in ROWS}
    last = hits(session, "bicycle")
    assert [lines(hit)[0] for hit in last] == ["Delivery"] * len(SAVED_AS)
    assert not any("Part" in hit["text"] for hit in last)
    assert all("Hinge377" in hit["text"] for hit in hits(session, "prices notes cafe 377", len(SAVED_AS)))


def test_a_configuration_of_ones_own_is_followed_as_it_changes(shop):
    shop.postgres.do("""
        CREATE TEXT SEARCH CONFIGURATION shop.own (COPY = english);
        CREATE TEXT SEARCH DICTIONARY shop.stems (TEMPLATE = snowball, language = english);
        CREATE TEXT SEARCH DICTIONARY shop.synonyms (TEMPLATE = synonym, synonyms = synonym_sample);
        CREATE TEXT SEARCH DICTIONARY shop.phrases
          (TEMPLATE = thesaurus, dictfile = thesaurus_sample, dictionary = english_stem)""")
    documents = ["The supernovae stars", "Running postgresql for PO-4471"]

    def finds(query, change):
        shop.postgres.do(change)
        return found(serve(shop, documents, language="shop.own"), query)

    mapping = "ALTER TEXT SEARCH CONFIGURATION shop.own ALTER MAPPING FOR asciiword WITH "
    assert finds("runs", mapping + "simple") == []
    assert finds("runs", mapping + "shop.stems") == ["1"]
    assert found(shop.owner, "the") == ["0"]
    assert finds("the", "ALTER TEXT SEARCH DICTIONARY shop.stems (stopwords = english)") == []
    assert finds("postgres", mapping + "shop.synonyms, english_stem") == ["1"]
    assert finds("sn", mapping + "shop.phrases, english_stem") == ["0"]
    assert found(shop.owner, "4471") == ["1"]


def test_builtin_counts_a_questions_words_as_a_reader_would(shop):
    documents = [
        "退货政策：商品可在30天内退回。",
        "政府的货物明天到。",
        "Order PO-4471 has shipped.",
        "Order PO-9000 is late, with SKU1234.",
        "We hold ISO 9001, as our email said.",
        "Flights to São Paulo",
        "返品ポリシーは三十日間です。",
    ]
    session = serve(shop, documents)
    spec = {"tools": [{"tool_spec": {"type": "search", "name": "texts"}}], "models": {"orchestration": "builtin"}}
    session.create("agent", "shop.helper", spec | {"tool_resources": {"texts": {"search_service": "finder"}}})
    for question, place in {
        "请问你们的退货政策是什么？": 0,
        "4471": 2,
        "Where is PO-4471?": 2,
        "SKU1234": 3,
        "ISO-9001": 4,
        "ISO9001": 4,
        "e-mail": 4,
        "Sa\u0303o Pau\u00adlo": 5,
        "返品ポリシーについて教えてください": 6,
    }.items():
        assert answer(session.run("shop.helper", question)) == f'From document {place}: "{documents[place]}"', question
    for question, said in {
        "PO-5555": 'has "PO" but not "5555"',
        "SKU9999": "Nothing relevant",
        "员工休假政策": 'has "政策" but not "员工休假"',
    }.items():
        assert said in answer(session.run("shop.helper", question)), question

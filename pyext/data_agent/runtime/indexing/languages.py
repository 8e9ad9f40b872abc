"""Asks a text search configuration for stems. The statements run under any search path, so they qualify every name."""

from functools import cache

import plpy

# It changes whenever the configuration or one of its dictionaries does, even twice in a transaction.
_SIGNATURE = """
SELECT pg_catalog.concat(dictionaries, ARRAY(
  SELECT pg_catalog.concat(xmin, ctid) FROM pg_catalog.pg_ts_dict WHERE oid OPERATOR(pg_catalog.=) ANY (dictionaries)
)) AS signature
FROM (SELECT ARRAY(SELECT mapdict FROM pg_catalog.pg_ts_config_map WHERE mapcfg OPERATOR(pg_catalog.=) $1) OFFSET 0)
  AS mapped (dictionaries)
"""
_MAPPINGS = """
SELECT m.maptokentype AS token_type, m.mapdict AS dictionary, p.prsname AS parser,
       t.tmplname AS template, pg_catalog.getdatabaseencoding() AS encoding
FROM pg_catalog.pg_ts_config AS c
JOIN pg_catalog.pg_ts_parser AS p ON p.oid OPERATOR(pg_catalog.=) c.cfgparser
JOIN pg_catalog.pg_ts_config_map AS m ON m.mapcfg OPERATOR(pg_catalog.=) c.oid
JOIN pg_catalog.pg_ts_dict AS d ON d.oid OPERATOR(pg_catalog.=) m.mapdict
JOIN pg_catalog.pg_ts_template AS t ON t.oid OPERATOR(pg_catalog.=) d.dicttemplate
WHERE c.oid OPERATOR(pg_catalog.=) $1
"""
_BY_DICTIONARY = """
SELECT ARRAY(SELECT pg_catalog.array_to_string(pg_catalog.ts_lexize($1, word), ' ')
             FROM pg_catalog.unnest($2) AS word) AS stems
"""
_BY_CONFIGURATION = """
SELECT ARRAY(SELECT pg_catalog.array_to_string(pg_catalog.tsvector_to_array(pg_catalog.to_tsvector($1, word)), ' ')
             FROM pg_catalog.unnest($2) AS word) AS stems
"""
_LEXEMES = """
SELECT lexeme, pg_catalog.cardinality(positions) AS count FROM pg_catalog.unnest(pg_catalog.to_tsvector($1, $2))
"""
# The default parser's token types for a word of ASCII letters, and for any other word.
_ASCII_WORD, _OTHER_WORD = 1, 2


@cache
def _plan(statement: str, *types: str):  # type: ignore[no-untyped-def]
    return plpy.prepare(statement, [f"pg_catalog.{name}" for name in types])


def signature(oid: int) -> str:
    return str(_plan(_SIGNATURE, "oid").execute([oid])[0]["signature"])


class Language:
    """A text search configuration, as it was when it had this signature."""

    def __init__(self, oid: int, signature: str) -> None:
        self.signature = signature
        self._oid = oid
        mappings = list(_plan(_MAPPINGS, "oid").execute([oid]))
        self._is_sql_ascii = any(each["encoding"] == "SQL_ASCII" for each in mappings)
        self._dictionaries = [
            [each["dictionary"] for each in mappings if each["token_type"] == kind]
            for kind in (_ASCII_WORD, _OTHER_WORD)
        ]
        # Every built-in configuration is plain: one dictionary decides about each word, whatever stands around it.
        self.is_plain = all(len(each) == 1 for each in self._dictionaries) and all(
            each["parser"] == "default" and each["template"] in ("snowball", "simple") for each in mappings
        )

    def stems(self, words: set[str]) -> dict[str, list[str]]:
        """The stems of each word. A stop word has none."""
        ascii_words = [word for word in words if word.isascii()]
        other_words = [word for word in words if not word.isascii()]
        if self.is_plain:
            # Going straight to the dictionary is faster, and does not depend on what the locale takes for a letter.
            (for_ascii,), (for_others,) = self._dictionaries
            return _ask(_BY_DICTIONARY, for_ascii, ascii_words) | _ask(_BY_DICTIONARY, for_others, other_words)
        if self._is_sql_ascii:
            # In this encoding the parser would cut a word at each letter that is not ASCII.
            return _ask(_BY_CONFIGURATION, self._oid, ascii_words) | {word: [word] for word in other_words}
        return _ask(_BY_CONFIGURATION, self._oid, ascii_words + other_words)

    def lexemes(self, text: str) -> dict[str, int]:
        """What the configuration makes of a whole text, with counts."""
        # The default parser would keep and/or as one file name, and drop whatever stands between < and > as a tag.
        rows = _plan(_LEXEMES, "oid", "text").execute([self._oid, text.replace("/", " ").replace("<", " ")])
        return {row["lexeme"]: row["count"] for row in rows}


def _ask(statement: str, oid: int, words: list[str]) -> dict[str, list[str]]:
    if not words:
        return {}
    stems = _plan(statement, "oid", "text[]").execute([oid, words])[0]["stems"]
    return {word: (found or "").split() for word, found in zip(words, stems, strict=True)}

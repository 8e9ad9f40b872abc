"""Makes the spellings of a text that a reader takes for the same into one string."""

import unicodedata
from collections.abc import Callable

_MOST_REMEMBERED = 20_000
_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛ʼʻ´′‹›", "'"),
    **dict.fromkeys("“”„‟″«»", '"'),
    "−": "-",
    # NFKC would spell these out, and so change the word that they follow.
    **dict.fromkeys("™℠", ""),
    # Its lower case is two characters, which no stemmer knows.
    "İ": "i",
}
# Unicode gives these letters no decomposition, and names no letter that they are built on.
_LETTERS = {"æ": "ae", "œ": "oe", "ð": "d", "þ": "th", "ı": "i", "ё": "е"}
# The blocks of general accents, and the optional vowels of Hebrew and Arabic. Other marks are letters of their scripts.
_ACCENTS = ((0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x670), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF), (0x20D0, 0x20FF))
_INVISIBLE = ("VARIATION SELECTOR", "COMBINING GRAPHEME JOINER", "ARABIC TATWEEL")


class Translation(dict[int, str]):
    """A table for str.translate that works out each character when it first meets it, and so costs nothing to build."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        self[code] = replaced = self._replace(chr(code))
        return replaced


def _as_typed(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" or unicodedata.name(character, "").startswith(_INVISIBLE):
        return ""
    return "-" if category == "Pd" else _PUNCTUATION.get(character, character)


def _is_accent(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" and any(low <= ord(character) <= high for low, high in _ACCENTS)


def _without_accent(character: str) -> str:
    name = unicodedata.name(character, "")
    # Cyrillic й and ї are letters of their own, and a sign such as ≠ means something else without its stroke.
    if name.startswith("CYRILLIC") or unicodedata.category(character)[0] not in "LM":
        return _LETTERS.get(character, character)
    # Only the name tells what ø, ł and đ are built on, as in LATIN SMALL LETTER O WITH STROKE.
    base = name.removeprefix("LATIN SMALL LETTER ").partition(" WITH ")[0]
    if len(base) == 1:
        return base.lower()
    kept = [_LETTERS.get(each, each) for each in unicodedata.normalize("NFD", character) if not _is_accent(each)]
    return unicodedata.normalize("NFC", "".join(kept).casefold())


_AS_TYPED = Translation(_as_typed)
_WITHOUT_ACCENTS = Translation(_without_accent)


def normalise(text: str) -> str:
    """Folds everything but accents, which stemmers and lists of stop words need to see."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text.translate(_AS_TYPED)).translate(_AS_TYPED).lower()


def unaccent(text: str) -> str:
    """Finishes the folding of a text that has been normalised."""
    return text if text.isascii() else text.translate(_WITHOUT_ACCENTS)


def fold(text: str) -> str:
    """The text without its case, accents, compatibility forms, invisible characters and typographic punctuation."""
    return unaccent(normalise(text))

"""Finds the words in a text, in any script and whatever its language.

This happens in two steps, because the first is quick and the results of the second can be remembered. A text is cut
into chunks at ASCII spaces and punctuation, and each chunk is then read by itself.
"""

import re
import unicodedata
from operator import add

from .folding import Translation, normalise, unaccent

# These join the parts of a compound, such as PO-4471 or mira.holt@example.org. A slash does so only before a digit.
_JOINERS = "-._@/"
_KEPT_BYTES = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in _JOINERS else ord(" ") for byte in range(256)
).lower()
_TOKEN = re.compile(r"[^-._@/ ]+(?:(?:[-._@]|/(?=\d))[^-._@/ ]+)*")
JOINER = re.compile(r"[-._@/]")
_JOINER_BESIDE_LETTER = re.compile(r"(?<!\d)[-._@/]|[-._@/](?!\d)")
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"(\D*)(\d+)(\D*)")
_DECIMAL = re.compile(r"(\d+)\.\d+")
# A shorter number is part of a name or an amount, as in B12 or 3.14, and nobody searches for it alone.
_SERIAL_DIGITS = 3
# Many connections need none of the following patterns, so they are compiled when first used.
_UNICODE_ESCAPES = r"(?:\\u[0-9a-fA-F]{4})+"
_LINE_ESCAPE = r"\\([nrt])([^\s\\\"]*)"
_FOOTNOTE_OR_LONG_DASH = r"(?<=[^\W\d]{3})[¹²³⁰⁴-⁹]+|[—―]"
# The scripts that have no spaces between words, by how Unicode's names begin. Korean has spaces, but joins its
# particles to their words.
_UNSPACED = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)


def _kind(character: str) -> str:
    """One letter: u for an unspaced script, m for a mark or invisible sign, w for the rest of a token, or a space."""
    category = unicodedata.category(character)
    if category[0] == "M" or category == "Cf":
        return "m"
    if category[0] == "L" or category == "Nl":
        return "u" if unicodedata.name(character, "").startswith(_UNSPACED) else "w"
    # A character that is newer than Python's tables is most likely a letter.
    return "w" if category[0] == "N" or category == "Cn" or character in _JOINERS else " "


_KINDS = Translation(_kind)


def unescape(text: str) -> str:
    """Reads the escapes of JSON strings."""
    if "\\" not in text:
        return text
    text = re.sub(_UNICODE_ESCAPES, _characters, text)
    # A word after \n may follow a line break, or start with the n in a Windows path, so it counts both ways.
    return re.sub(_LINE_ESCAPE, lambda found: f" {found[1]}{found[2]} {found[2]}" if found[2] else " ", text)


def _characters(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace").replace("\0", " ")


def chunks(text: str) -> list[bytes]:
    # Bytes are translated many times faster than a string that is not all ASCII.
    return (text.encode(errors="replace").translate(_KEPT_BYTES) + b" ").replace(b". ", b" ").split()


def read(chunk: bytes) -> tuple[list[str], list[str]]:
    """A chunk's normalised words, which need stemming, and its other terms, which are ready."""
    text = chunk.decode()
    if chunk.isalpha():
        return [text], []
    if chunk.isdigit():
        return [], [text]
    spaced, unspaced = ([text], []) if chunk.isascii() else runs(normalise(re.sub(_FOOTNOTE_OR_LONG_DASH, " ", text)))
    others = [gram for characters in unspaced for gram in _grams(characters)]
    words = []
    for token in _tokens(" ".join(spaced)):
        if token.isalpha() or not _DIGIT.search(token):
            words.append(token)
        else:
            others.append(unaccent(token))
    return words, others


def runs(text: str) -> tuple[list[str], list[list[str]]]:
    """The stretches in scripts with spaces, and those in other scripts as lists of characters with their marks."""
    kinds = text.translate(_KINDS)
    spaced, unspaced = [], []
    for run in re.finditer(r"w[wm]*|u[um]*", kinds):
        stretch = text[run.start() : run.end()]
        if run[0][0] == "w":
            spaced.append(stretch)
        elif "m" in run[0]:
            unspaced.append([stretch[each.start() : each.end()] for each in re.finditer("um*", run[0])])
        else:
            unspaced.append(list(stretch))
    return spaced, unspaced


def _grams(characters: list[str]) -> list[str]:
    """Each character and each pair of neighbours. The pairs rank a word above its scattered characters."""
    return [*characters, *map(add, characters, characters[1:])]


def _tokens(text: str) -> list[str]:
    """Each token, and the parts of those that have any."""
    found = []
    for token in _TOKEN.findall(text):
        if token.isalpha():
            found.append(token)
        elif decimal := _DECIMAL.fullmatch(token):
            found += [token, decimal[1]] if len(decimal[1]) >= _SERIAL_DIGITS else [token]
        else:
            parts = JOINER.split(token)
            for part in parts:
                found += [part] if part.isalpha() or part.isdigit() else [part, *_parts_of_code(part)]
            if len(parts) > 1:
                # Without its joiners, PO-4471 is also PO4471. They stay between digits, since 1-23 is not 12-3.
                found.append(_JOINER_BESIDE_LETTER.sub("", token))
    return found


def _parts_of_code(token: str) -> list[str]:
    """The parts of SKU8841 or report2024. A hash has none."""
    code = _CODE.fullmatch(token)
    if not code or len(code[2]) < _SERIAL_DIGITS:
        return []
    before, number, after = code.groups()
    # A query for chapter277 should not find every chapter. Beside a year or a long serial, letters are a word.
    return [number, *(letters for letters in (before, after) if len(letters) > 1 and len(number) > _SERIAL_DIGITS)]

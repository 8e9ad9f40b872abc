"""Finds the words in a text, in any script and whatever its language.

This happens in two steps, because the first is quick and the results of the second can be remembered. A text is cut
into chunks at ASCII spaces and punctuation, and each chunk is then read by itself.
"""

import re
import unicodedata
from operator import add

from .folding import Translation, normalise

# These join the parts of a compound, such as PO-4471 or mira.holt@example.org. A slash does so only before a digit.
_JOINERS = "-._@/"
_KEPT_BYTES = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in _JOINERS else ord(" ") for byte in range(256)
).lower()
_TOKEN = re.compile(r"[^-._@/ ]+(?:(?:[-._@]|/(?=\d))[^-._@/ ]+)*")
_JOINER = re.compile(r"[-._@/]")
_JOINER_BESIDE_LETTER = re.compile(r"(?<!\d)[-._@/]|[-._@/](?!\d)")
# Most connections need none of the following patterns, so they are compiled when first used.
_CODE = r"([^\W\d]*)(\d{3,})([^\W\d]*)"
_DECIMAL = r"(\d+)\.\d+"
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
    """One letter: u for an unspaced script, m for a mark, w for any other part of a token, or else a space."""
    category = unicodedata.category(character)
    if category[0] == "M":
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
    """A chunk's normalised words, and the terms that stand in for words in a script without spaces."""
    text = chunk.decode()
    if chunk.isalpha() or chunk.isdigit():
        return [text], []
    if chunk.isascii():
        return _words(text), []
    text = normalise(re.sub(_FOOTNOTE_OR_LONG_DASH, " ", text))
    kinds = text.translate(_KINDS)
    words: list[str] = []
    grams: list[str] = []
    for run in re.finditer(r"w[wm]*|u[um]*", kinds):
        start, end = run.span()
        if kinds[start] == "w":
            words += _words(text[start:end])
        elif "m" in run[0]:
            grams += _grams([text[start + each.start() : start + each.end()] for each in re.finditer("um*", run[0])])
        else:
            grams += _grams(list(text[start:end]))
    return words, grams


def _grams(characters: list[str]) -> list[str]:
    """Each character and each pair of neighbours. The pairs rank a word above its scattered characters."""
    return [*characters, *map(add, characters, characters[1:])]


def _words(text: str) -> list[str]:
    words = []
    for token in _TOKEN.findall(text):
        if token.isalpha():
            words.append(token)
        elif decimal := re.fullmatch(_DECIMAL, token):
            words += [token, decimal[1]] if len(decimal[1]) >= 3 else [token]
        else:
            parts = _JOINER.split(token)
            for part in parts:
                words += [part] if part.isalpha() or part.isdigit() else [part, *_parts_of_code(part)]
            if len(parts) > 1:
                # Without its joiners, PO-4471 is also PO4471. They stay between digits, since 1-23 is not 12-3.
                words.append(_JOINER_BESIDE_LETTER.sub("", token))
    return words


def _parts_of_code(word: str) -> list[str]:
    """The parts of SKU8841 or report2024. A short number is part of a name, as in B12, and a hash has no parts."""
    code = re.fullmatch(_CODE, word)
    if not code:
        return []
    before, number, after = code.groups()
    return [number, *(letters for letters in (before, after) if len(letters) > 1 and len(number) > 3)]

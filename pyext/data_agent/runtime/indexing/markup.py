"""Tells HTML from text that merely has angle brackets, as in "a <large sum>" or "<mira@example.org>".

An HTML parser takes all of those for tags. It also drops the rest of a text after an unclosed comment or script, and
some versions of Python's take quadratic time over unclosed tags. So it is only shown the tags that are found here.
"""

import re
from collections.abc import Iterator


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HEADINGS = _names("h1 h2 h3 h4 h5 h6")
PARAGRAPHS = HEADINGS | _names("article blockquote dl hr ol p pre section table ul")
CELLS = _names("td th")
INLINE = _names(
    "a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q s samp small span strike strong "
    "sub sup time tt u var wbr"
)
LINES = _names(
    "address aside body br caption center dd details dialog div dt fieldset figcaption figure footer form head header "
    "hgroup html legend li main menu nav option summary tbody tfoot thead title tr"
)
UNSEEN = _names("script style svg template")
_OTHERS = _names(
    "area audio base button canvas col colgroup embed iframe img input label link map math meta meter mi mn mo mrow "
    "noscript object optgroup output param picture progress rp rt ruby select slot source textarea track video"
)
_ELEMENTS = PARAGRAPHS | CELLS | INLINE | LINES | UNSEEN | _OTHERS
# XML uses many of HTML's names for its data, so only these show that a text is HTML.
_TELLING = (PARAGRAPHS | CELLS | INLINE | _names("br div html img li script tr")) - _names(
    "article code data section table time"
)
_WITHOUT_VALUE = _names(
    "allowfullscreen async checked controls defer disabled hidden itemscope multiple noshade novalidate nowrap open "
    "readonly required reversed selected"
)
ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
# The limit on attributes bounds how often a text of unclosed tags is read. A backslash may escape a quote in JSON.
_CANDIDATE = r"""(?asx)
    (?=[<`&]) (?:
      (?P<code> (?<![^\n])```.*?\n``` | (?<![\w`])`[^`\n]{1,200}` )
    | (?P<entity> ENTITY )
    | (?P<comment> <!-- )
    | (?P<declaration> <(?i:!doctype\ html|\?xml)[^<>]*+> | <!\[(?:if\ [^<>\]]*+|endif)\]> )
    | <(?P<closing>/?) (?P<name>[A-Za-z][A-Za-z0-9]*+(?:[-:][A-Za-z0-9]++)*+) (?=[ \t\r\n/>])
      (?P<attributes> (?: [ \t\r\n]*+ [^\s<>"'=/\\]++
        (?: [ \t\r\n]*+=[ \t\r\n]*+ (?: \\?"[^"]*+" | '[^']*+' | [^\s<>"'=\\][^\s<>\\]*+ ) )?+ ){0,64}+ )
      [ \t\r\n]*+/?>
    )
""".replace("ENTITY", ENTITY.replace("#", r"\#"))


def _is_tag(found: re.Match[str]) -> bool:
    name, attributes = found["name"].lower(), found["attributes"].lower()
    if name in _ELEMENTS:
        return "=" in attributes or _WITHOUT_VALUE.issuperset(attributes.split())
    return name.startswith(("o:", "v:", "w:")) or "class=" in attributes or "style=" in attributes


def _markup(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """The entities, tags and comments, each with the place of its end tag if it is a script or a style sheet."""
    candidates = re.compile(_CANDIDATE)
    unclosed = set()
    # A custom element, such as <price-tag>, differs from a placeholder, such as <your-name>, by having an end tag.
    custom = {name.lower() for name in re.findall(r"</([A-Za-z][A-Za-z0-9]*+-[-A-Za-z0-9]++)>", text)}
    place = 0
    while found := candidates.search(text, place):
        place = found.end()
        name = (found["name"] or "").lower()
        if found["code"] or (name and name not in custom and not _is_tag(found)):
            continue
        if not found["comment"] and (name not in ("script", "style") or found["closing"]):
            yield found, 0
            continue
        ending = f"(?ai)</{name}>" if name else "-->"
        if ending not in unclosed and (end := re.compile(ending).search(text, place)):
            # In XML, <style> may hold a word such as "Modern", which is no style sheet.
            if name != "style" or found["attributes"] or not re.fullmatch(r"[\w ,-]+", text[place : end.start()]):
                yield found, end.start() if name else 0
            place = end.end()
        else:
            unclosed.add(ending)


def is_html(text: str) -> bool:
    return ("<" in text or "&" in text) and any(end_tag or _is_telling(found) for found, end_tag in _markup(text))


def _is_telling(found: re.Match[str]) -> bool:
    if found["entity"]:
        return decode(found[0]) != found[0]
    if not found["name"]:
        return found[0].startswith("<!")
    name = found["name"].lower()
    # A lone <b> or <a> may be a placeholder, or a mention of that tag.
    return name in _TELLING and bool(found["closing"] or found["attributes"] or name in ("br", "hr", "li", "p"))


def tag_starts(text: str) -> Iterator[int]:
    """The place of each < that begins a tag, a comment or a declaration."""
    for found, end_tag in _markup(text):
        if not found["entity"]:
            yield found.start()
        if end_tag:
            yield end_tag


def decode(entity: str) -> str:
    # Its table takes milliseconds to import, which a writer of plain text should not pay.
    import html.entities

    # html.unescape alone would also decode the start of an unknown name, such as the &copy in "&copyright;".
    return html.unescape(entity) if entity[1] == "#" or entity[1:] in html.entities.html5 else entity

"""Makes any number of varied, ticket-sized documents out of the words of real ones."""

import numpy

TITLE_WORDS = 6
# A document takes these shares of its words from three real documents, which keeps words of one topic together.
TOPIC_SHARES = (0.5, 0.2, 0.1)
# This share is names, addresses and order numbers, so the vocabulary goes on growing. The rest is from any document.
COINED_SHARE = 0.03
LENGTH_SIGMA = 0.7  # Lengths are log-normal. Nine in ten lie between a quarter of the mean and 2.5 times it.
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
AT_ONCE = 10_000


class Tickets:
    """The same seed gives the same documents. Words keep their case and punctuation, and so their real frequencies."""

    def __init__(self, documents, mean_words, seed):
        texts = [f"{title} {body}".split() for _, title, body in documents]
        self._words = numpy.array([word for text in texts for word in text], dtype=object)
        self._lengths = numpy.array([len(text) for text in texts])
        self._starts = self._lengths.cumsum() - self._lengths
        self._mean_words = mean_words or self._lengths.mean()
        self._random = numpy.random.default_rng(seed)

    def take(self, count):
        """The next so many titles and bodies."""
        return [each for done in range(0, count, AT_ONCE) for each in self._make(min(AT_ONCE, count - done))]

    def _make(self, count):
        random = self._random
        lengths = self._mean_words * random.lognormal(-(LENGTH_SIGMA**2) / 2, LENGTH_SIGMA, count)
        lengths = numpy.maximum(lengths.round().astype(int), TITLE_WORDS + 2)
        document = numpy.repeat(numpy.arange(count), lengths)

        draws = random.random(len(document))
        places = random.integers(len(self._words), size=len(document))
        topics = random.integers(len(self._lengths), size=(count, len(TOPIC_SHARES)))
        choice = numpy.searchsorted(numpy.cumsum(TOPIC_SHARES), draws)
        is_topical = choice < len(TOPIC_SHARES)
        source = topics[document[is_topical], choice[is_topical]]
        places[is_topical] = self._starts[source] + random.integers(self._lengths[source])
        words = self._words[places]
        is_coined = draws > 1 - COINED_SHARE
        words[is_coined] = self._coin(is_coined.sum())

        words, ends = words.tolist(), lengths.cumsum()
        for start, end in zip((ends - lengths).tolist(), ends.tolist(), strict=True):
            yield " ".join(words[start : start + TITLE_WORDS]), " ".join(words[start + TITLE_WORDS : end])

    def _coin(self, count):
        """Names follow Zipf's law, so a few are common and new ones never stop. Order numbers seldom repeat."""
        kinds = self._random.choice(["{Name}", "{name}@example.org", "PO-{order}"], count, p=[0.6, 0.1, 0.3])
        names = map(_name, (self._random.zipf(1.2, count) % len(SYLLABLES) ** 5).tolist())
        orders = self._random.integers(10**6, 10**7, count).tolist()
        return [
            kind.format(Name=name.title(), name=name, order=order)
            for kind, name, order in zip(kinds.tolist(), names, orders, strict=True)
        ]


def _name(number):
    """A different word for each number. Its ending keeps it apart from English words."""
    name = "nko"
    while number:
        number, digit = divmod(number, len(SYLLABLES))
        name = SYLLABLES[digit] + name
    return name

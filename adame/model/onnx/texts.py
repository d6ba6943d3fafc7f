"""Words, n-grams and a tokenizer's ids."""

import re
from typing import Any

import numpy as np

from adame.core.arrays import Floats, Ints
from adame.data.inputs import Texts, require_inputs
from adame.learners.tfidf import HASHES, WORD, Vocabulary
from adame.model.onnx.graph import Type, Value
from adame.model.onnx.source import TEXT, Source, lower, split


def words(source: Source, pattern: str) -> Value:
    """(n, most) the matches of one of our patterns, once it is spelt as RE2 wants it."""
    pattern = re.sub(r"\\u(....)", r"\\x{\1}", pattern).replace(r"\s", r"\s\v\x1c-\x1f\x85\pZ")
    pattern = re.sub(r"\[\^\\W(.*?)\]", r"[^\\PL\1]|[^\\PN\1]|_", pattern)
    found = split(lower(source.columns[TEXT]), tokenexp=pattern)
    return found.Concat(source.graph.constant("").Expand(source.zeros(1).Shape()), axis=1)


def terms(source: Source, longest: int, known: Ints) -> tuple[Value, Value]:
    """(n, m) each n-gram's place in `known`, or else the next, and how often its text holds it."""
    grams = last = words(source, WORD)
    parts, blank = [], last.Slice([-1], [2**62], [1])
    for _ in range(longest):
        hashed = grams.MurmurHash3(positive=0).ints().Abs().Mod(HASHES)
        parts.append(last.Equal("").Where(HASHES, hashed))
        last = last.Concat(blank, axis=1).Slice([1], [2**62], [1])
        grams = grams.StringConcat(" ").StringConcat(last)
    hashes = source.graph.join(parts)
    rows = (source.zeros(1) + 1.0).ints().CumSum(0)
    *_, which, counts = source.graph.several(4, "Unique", hashes + rows * 2**32, sorted=0)
    places = {term: place for place, term in enumerate([*known.tolist(), -1])}
    return hashes.look_up(places, len(known)), counts[which].Reshape(hashes.Shape()).floats()


def tfidf(vocabulary: Vocabulary, source: Source, weight: Floats) -> Value:
    """A term that stands k times in a text brings 1/k of its value each time."""
    places, counts = terms(source, vocabulary.longest, vocabulary.terms)
    values = (counts.Log() + 1.0) * source.graph.constant(np.append(vocabulary.idf, 0))[places]
    lengths = (values * values / counts).ReduceSum([1]).Sqrt().Max(1e-12)
    rows = source.graph.constant(np.pad(weight * vocabulary.emphasis[:, None], [(0, 1), (0, 0)]))
    return source.per_question(
        ((values / counts / lengths).Unsqueeze([1]) @ rows[places]).Squeeze([1])
    )


def tokens(source: Source, tokenizer: Any) -> Value:
    """(n, length) padded with -1, from the inputs that `tokenizer` will have to fill."""
    tokenizer.enable_padding()
    if (stored := tokenizer.to_str()) not in source.tokenizers:

        def declared(name: str, part: str) -> Value:
            def feed(inputs: Any) -> Any:
                texts = list(require_inputs(inputs, Texts, "A tokenizer").items)
                return np.array(
                    [getattr(text, part) for text in tokenizer.encode_batch(texts)], int
                )

            return source.declare(name + ending, Type.INT64, feed, f"tokens{ending}")

        ending = f"_{len(source.tokenizers) + 1}" if source.tokenizers else ""
        ids, mask = declared("input_ids", "ids"), declared("attention_mask", "attention_mask")
        source.tokenizers[stored] = mask.Equal(0).Where(-1, ids).Pad([0, 0, 0, 1], -1)
    return source.tokenizers[stored]


def ends(ids: Value, most: int, head: int) -> Value:
    """Of each row of `ids`, the first `head` and the last, `most` in all. None is left empty."""
    places = ids.graph.node("Range", 0, ids.Shape()[1].Min(most), 1)
    excess = (ids.GreaterOrEqual(0).ints().ReduceSum([1]) - most).Max(0)
    kept = ids.GatherElements(places + excess * places.GreaterOrEqual(head).ints(), axis=1)
    return kept.Max(places.Min(1).Neg())


def known_words(source: Source, pattern: str, vocabulary: list[str]) -> Value:
    """(n, most) token 0, then the number of each word that `vocabulary` has, then -1."""
    numbers = {word: number for number, word in enumerate(vocabulary, 1)}
    ids = words(source, pattern).look_up({"": -1} | numbers, -1).Pad([0, 1, 0, 0])
    # Among equals, `TopK` keeps the order.
    order = source.graph.several(2, "TopK", ids.Min(0), ids.Shape(start=1))[1]
    return ids.GatherElements(order, axis=1)

"""Splits texts into words or character n-grams with Arrow's kernels, and weights them by TF-IDF."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TextMethod = Literal["tfidf", "ngrams"]
type SparseMatrix = Any  # scipy's CSR array, which is imported on first use

_NGRAM_SIZES = (3, 4)
_MAX_NGRAM_START = 200  # within one word
# Replaces every ASCII character that is not a letter or a digit with a space.
_BYTE_TABLE = np.array([x if x > 127 or chr(x).isalnum() else ord(" ") for x in range(256)], np.uint8)


def _split_words(texts: pa.Array) -> pa.Array:
    """Return lists of the lower-case runs of letters, marks and digits. A list may contain empty strings."""
    texts = pc.utf8_lower(texts.cast(pa.large_string()).fill_null(""))
    if pc.any(is_unicode := pc.invert(pc.string_is_ascii(texts))).as_py():  # the regex is ten times as slow
        cleaned = pc.replace_substring_regex(texts.filter(is_unicode), r"[^\p{L}\p{M}\p{N}]+", " ")
        texts = pc.replace_with_mask(texts, is_unicode, cleaned)
    _, offsets, content = texts.buffers()
    content = pa.py_buffer(_BYTE_TABLE[np.frombuffer(content or b"", np.uint8)])
    return pc.ascii_split_whitespace(
        pa.Array.from_buffers(texts.type, len(texts), [None, offsets, content], offset=texts.offset)
    )


def _split_ngrams(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the n-grams of `words`, each padded with spaces, and the index of each n-gram's word."""
    padded = pc.binary_join_element_wise(" ", words.cast(pa.string()), " ", "")
    lengths, indices = pc.utf8_length(padded).to_numpy(), np.arange(len(words))
    ngrams, word_indices = [padded[:0]], [indices[:0]]
    for start in range(min(int(lengths.max(initial=0)), _MAX_NGRAM_START)):
        for size in _NGRAM_SIZES:
            selected = indices[lengths[indices] >= start + size]
            ngrams.append(pc.utf8_slice_codeunits(padded.take(selected), start, start + size))
            word_indices.append(selected)
        indices = indices[lengths[indices] > start + _NGRAM_SIZES[0]]
    return pa.concat_arrays(ngrams), np.concatenate(word_indices)


def _build_counts(rows: np.ndarray, columns: pa.Array, shape: tuple[int, int]) -> SparseMatrix:
    """Count the pairs of `rows` and non-null `columns`."""
    from scipy.sparse import csr_array

    rows = rows[columns.is_valid().to_numpy(False)]
    return csr_array((np.ones(len(rows)), (rows, columns.drop_null().to_numpy())), shape)


def _count_words(texts: pa.Array) -> tuple[SparseMatrix, pa.Array]:
    lists = _split_words(texts)
    encoded = lists.flatten().dictionary_encode()
    rows, shape = pc.list_parent_indices(lists).to_numpy(), (len(texts), len(encoded.dictionary))
    return _build_counts(rows, encoded.indices, shape), encoded.dictionary.cast(pa.string())


def count_known_terms(texts: pa.Array, method: TextMethod, terms: pa.Array) -> SparseMatrix:
    """Return the count of each of `terms` in each of `texts`. Each distinct word is looked up once."""
    word_counts, words = _count_words(texts)
    parts, word_indices = _split_ngrams(words) if method == "ngrams" else (words, np.arange(len(words)))
    return word_counts @ _build_counts(word_indices, pc.index_in(parts, terms), (len(words), len(terms)))


def list_terms(texts: pa.Array, method: TextMethod) -> pa.Array:
    """Return the distinct terms of `texts`, sorted."""
    _, words = _count_words(texts)
    return (_split_ngrams(words)[0].unique() if method == "ngrams" else words.filter(pc.not_equal(words, ""))).sort()


def weight_terms(counts: SparseMatrix, idf: np.ndarray) -> SparseMatrix:
    """Replace `counts` by (1 + log count) * `idf`, with rows of unit length."""
    counts.sort_indices()  # so that a row's sums do not depend on the other rows
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    counts.data /= np.sqrt(np.bincount(rows, counts.data**2))[rows]
    return counts

"""Tests `text`, `pool_rare` and `multi_hot` on text columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from helpers.steps import fit_steps

WORDS = ["good", "bad", "très", "slow", "fast", "box", "tea", "東京", "price", "7up", "again", "never"]


def build_reviews(seed, row_count=300):
    rng = np.random.default_rng(seed)
    texts = [", ".join(rng.choice(WORDS, rng.integers(8, 20))) + "!" for _ in range(row_count)]
    return pd.DataFrame({"review": [text.upper() if rng.random() < 0.3 else text for text in texts]})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("method", "options"), [("tfidf", {}), ("ngrams", {"analyzer": "char_wb", "ngram_range": (3, 4)})]
)
def test_text_keeps_the_similarities_of_scikit_learns_tfidf(seed, method, options):
    rows = build_reviews(seed)
    prepared = fit_steps(rows, f"[text: {{columns: [review], method: {method}}}]", parts=3).transform(rows).to_numpy()
    vectors = TfidfVectorizer(sublinear_tf=True, **options).fit_transform(
        rows.review.str.replace("[,!]", "", regex=True)
    )
    assert_allclose(prepared @ prepared.T, (vectors @ vectors.T).toarray(), atol=1e-4)


def test_missing_empty_and_unseen_texts_give_zeros():
    result = fit_steps(build_reviews(0), "[text: {columns: [review], dimensions: 3}]")
    prepared = result.transform({"review": [None, "", "?!", "coffee", "coffee TEA", "tea"]}).to_numpy()
    assert (prepared[:4].any(), prepared[4].any(), prepared[4].tolist()) == (False, True, prepared[5].tolist())


def test_text_stores_no_term_of_a_single_row():
    rows = build_reviews(0)
    rows.loc[0, "review"] += " hunter2"
    assert "hunter2" not in fit_steps(rows, "[text: {columns: [review]}]").fitted.to_json()


@pytest.mark.parametrize("preset", ["numeric", "trees"])
def test_preset_prepares_free_text_and_drops_identifiers(preset):
    rows = build_reviews(0).assign(email=[f"user{index}@example.com" for index in range(300)])
    assert fit_steps(rows, f"[preset: {preset}]").fitted.features == [f"review_{index}" for index in range(len(WORDS))]


def test_pool_rare_pools_rare_and_unseen_levels_and_keeps_missing_values():
    result = fit_steps({"city": ["a"] * 5 + ["b"] * 3 + ["c", None]}, "[pool_rare: {min_frequency: 2}]")
    rows = [result.fitted.transform({"city": city})["city"] for city in ("a", "b", "c", "d", None)]
    assert rows == ["a", "b", "other", "other", None]


def test_multi_hot_splits_text_at_each_separator():
    result = fit_steps({"tags": ["a, b", "b|c", "a;a", None]}, "[multi_hot: {columns: [tags]}]")
    prepared = result.transform({"tags": ["c ,a", "z", None]})
    assert prepared.to_dict("list") == {"tags_a": [1, 0, 0], "tags_b": [0, 0, 0], "tags_c": [1, 0, 0]}

"""Snapshots and labels: the calendar, the label window, and the rows that would leak."""

import numpy as np
import pandas as pd
import pytest

import lakeprep
from helpers.events import FUNCTIONS, build_events, compute_aggregate, parse_offset, sample_times
from lakeprep import RecipeError
from lakeprep.engine.dataframes import INACTIVE_REASON, UNFINISHED_LABEL_REASON

LABEL = {
    "name": "y",
    "source": "events",
    "by": "who",
    "as_of": {"left": "at", "right": "placed"},
    "horizon": "30 days",
    "function": "none",
}
SNAPSHOTS = {"column": "at", "every": "1 month", "start": "2024-01-31", "end": "2024-06-30"}


@pytest.mark.parametrize(
    ("every", "start"),
    [
        ("1 month", "2024-01-31"),
        *(
            pytest.param(*x, marks=pytest.mark.engine_independent)
            for x in [("2 months", "2023-12-30T09:00"), ("1 week", "2024-01-08")]
        ),
    ],
)
def test_snapshots_match_calendar_and_active_period(integrate_sources, every, start):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"who": range(60), "joined": sample_times(rng, 60), "left": sample_times(rng, 60)})
    people.loc[:30, "left"], people.loc[0, "joined"] = pd.NaT, pd.NaT
    snapshots = {
        "column": "at",
        "every": every,
        "start": start,
        "end": "2024-04-30",
        "active_from": "joined",
        "active_until": "left",
    }
    table = integrate_sources({"people": pd.concat([people, people[:5]])}, snapshots=snapshots, key="who")
    times = (pd.Timestamp(start, tz="UTC") + parse_offset(f"{index * int(every[0])}{every[1:]}") for index in range(30))
    grid = people.merge(pd.DataFrame({"at": [x for x in times if x <= pd.Timestamp("2024-04-30", tz="UTC")]}), "cross")
    expected = grid[(grid["at"] >= grid.joined) & ~(grid["at"] >= grid.left)]
    kept = table[table.reason.isna()]
    assert sorted(zip(kept.who, pd.to_datetime(kept["at"], utc=True), strict=True)) == list(
        zip(expected.who, expected["at"], strict=True)
    )
    reasons = table.dropna(subset="reason").set_index("who").reason.to_dict()
    assert reasons == dict.fromkeys(set(people.who) - set(expected.who), INACTIVE_REASON) | {
        0: 'the time "joined" is missing'
    }
    assert "left" not in table


@pytest.mark.engine_independent
@pytest.mark.parametrize(("index", "function"), list(enumerate(["none", "any", *FUNCTIONS])))
def test_label_matches_brute_force_and_rejects_unfinished_windows(integrate_sources, index, function):
    rows, events = build_events(index)
    horizon, inclusive = ["1 week", "1 month"][index % 2], index % 3 == 2
    label = LABEL | {
        "horizon": horizon,
        "function": function,
        "column": "amount",
        "where": "amount < 1",
        "as_of": LABEL["as_of"] | {"inclusive": inclusive},
    }
    placeholder = events[:1].assign(placed=pd.Timestamp("2200-01-01", tz="UTC"))
    table = integrate_sources({"rows": rows, "events": pd.concat([events, placeholder])}, label=label)
    ends = rows["at"] + parse_offset(horizon)
    is_unfinished = ends > events.placed.max()
    assert (table.reason == UNFINISHED_LABEL_REASON).tolist() == is_unfinished.tolist()
    events, side = events[events.amount < 1], "right" if inclusive else "left"
    expected = [
        compute_aggregate(function, events[(events.who == who) & events.placed.between(time, end, side)], time)
        for who, time, end in zip(rows.who, rows["at"], ends, strict=True)
    ]
    np.testing.assert_allclose(table.y, np.where(is_unfinished, np.nan, expected), rtol=1e-14)


@pytest.mark.engine_independent
def test_compute_sees_joins_but_not_label_and_can_set_label_time(integrate_sources):
    rows, events = build_events(0)
    join = {"source": "events", "by": "who", "as_of": LABEL["as_of"], "aggregate": {"past": {"function": "count"}}}
    compute = {"twice": "past * 2", "at": "timestamp '2024-03-01'"}
    sources = {"rows": rows, "events": events}
    table = integrate_sources(sources, joins=[join], compute=compute, label=LABEL | {"function": "count"})
    assert table.twice.tolist() == [
        2 * ((events.who == x.who) & (events.placed < x.at)).sum() for x in rows.itertuples()
    ]
    march = events[events.placed.between("2024-03-01", "2024-03-31", "left")]
    assert table.y.tolist() == [(march.who == who).sum() for who in rows.who]
    with pytest.raises(RecipeError, match=r"compute\.leak"):
        integrate_sources(sources, compute={"leak": "y"}, label=LABEL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snapshots": SNAPSHOTS | {"every": "1 second"}}, "13,046,401 times, and the limit is 200,000"),
        ({"snapshots": SNAPSHOTS | {"end": "2020-01-01"}}, "is before start"),
        ({"key": []}, "snapshots needs a key"),
        ({"target": "other"}, 'label "y" is the target'),
        ({"label": LABEL | {"source": "evnts"}}, 'label.source: .* Did you mean "events"'),
        ({"label": LABEL | {"function": "sum"}}, "sum needs a column"),
        ({"label": LABEL | {"as_of": LABEL["as_of"] | {"delay": "1 day"}}}, "Set complete_until"),
        (
            {"joins": [{"source": "events", "by": "who", "as_of": LABEL["as_of"] | {"inclusive": True}}]},
            "would see the first event",
        ),
    ],
)
def test_invalid_recipe_is_refused_before_spark_starts(options, message):
    recipe = {
        "sources": {"people": "/a", "events": "/b"},
        "snapshots": SNAPSHOTS,
        "label": LABEL,
        "key": "who",
        "output": "/o",
    }
    with pytest.raises(RecipeError, match=message):
        lakeprep.read_recipe(recipe | options)


@pytest.mark.engine_independent
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snapshots": SNAPSHOTS | {"every": "2 minutes"}}, "5,436,050,000 rows, and the limit is 5,000,000,000"),
        ({"snapshots": SNAPSHOTS | {"column": "age"}}, 'already has a column "age"'),
        ({"snapshots": SNAPSHOTS | {"active_from": "age"}}, 'active_from: "age" is bigint'),
        ({"label": LABEL | {"name": "age"}}, 'there already is a column "age"'),
        (
            {"joins": [{"source": "events", "by": "who", "aggregate": {"n": {"function": "count"}}}]},
            "with snapshots, aggregate without as_of",
        ),
    ],
)
def test_plan_refuses_absurd_or_leaking_recipe(spark, tmp_path, options, message):
    people, events = spark.range(50_000).selectExpr("id AS who", "id AS age"), spark.createDataFrame(build_events(0)[1])
    recipe = {"sources": {"people": people, "events": events}, "snapshots": SNAPSHOTS, "key": "who", "output": tmp_path}
    with pytest.raises(RecipeError, match=message):
        lakeprep.plan(recipe | options, spark)


@pytest.mark.engine_independent
def test_empty_active_until_column_ends_no_entity(integrate_sources, tmp_path):
    (tmp_path / "people.csv").write_text("Who;Left\n1;\n2;\n")
    table = integrate_sources(
        {"people": str(tmp_path / "people.csv")}, snapshots=SNAPSHOTS | {"active_until": "left"}, key="who"
    )
    assert table.who.tolist() == [1] * 6 + [2] * 6

import pandas as pd

from trueband.warehouse.connection import connect


def test_dates_count_equally_and_a_regime_has_the_streams_window(tmp_path):
    scores = pd.DataFrame(
        {
            "scored_at": pd.date_range("2024-01-01", periods=3)[[0, 0, 0, 0, 1, 2]],
            "symbol": list("abcdef"),
            "regime": ["wild", "calm", "calm", None, "calm", "wild"],
            "outcome": [9, 0, 0, 0, -9, 0],
        }
    ).assign(model="m", horizon="1", coverage=0.8, band_lower=-1, band_upper=1, suspect=False)
    with connect(tmp_path / "warehouse", write=True) as connection:
        connection.register("given", scores.assign(time=scores["scored_at"]))
        connection.execute("insert into served_scores by name from given")
        connection.execute(
            """
            drop table checkpoints;
            create table checkpoints as
            select 1 checkpoint, 'm' model, '1' horizon, '{"monitor": {"window": 2}}' as policy
            """
        )
        table = connection.sql("from rolling_coverage order by as_of").df()
    rolled = table.fillna({"regime": "all"}).groupby("regime")
    assert rolled["covered"].agg(list).to_dict() == {
        "all": [0.75, 0.375, 0.5],
        "calm": [1, 0.5],
        "wild": [0, 1],
    }
    assert rolled["dates"].agg(list).to_dict() == {"all": [1, 2, 2], "calm": [1, 2], "wild": [1, 1]}

import pytest

from trueband.atomic import replacing


@pytest.mark.parametrize("durable", [False, True])
def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, durable):
    path = tmp_path / "new" / f"{'long' * 60}.csv.gz"
    with replacing(path, durable=durable) as draft:
        draft.write_text("first")
        assert draft.name.endswith(".csv.gz")
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), replacing(path, durable=durable) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "first"
    assert list(path.parent.iterdir()) == [path]

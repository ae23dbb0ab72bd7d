from datetime import datetime, timedelta

import pytest

from trueband.errors import InputError
from trueband.settings.schedule import Pause, why_paused

WINTER = {"from": "2023-12-20", "until": "2024-02-29"}


@pytest.mark.parametrize(
    ("more", "as_of", "said"),
    [
        ({}, "2023-12-19 23:59", None),
        ({}, "2023-12-20", "paused"),
        ({}, "2024-02-29 23:00", "paused"),
        ({}, "2024-03-07 06:00", "expected by 2024-03-07"),
        ({}, "2024-03-08", None),
        ({}, "2025-01-10", None),
        ({"yearly": True}, "2025-01-10", "from 2024-12-20 until 2025-02-28"),
        ({"yearly": True}, "2019-12-25", "paused"),
        ({"yearly": True}, "2025-07-01", None),
        ({"model": "flu"}, "2024-01-10", "paused"),
        ({"model": "covid"}, "2024-01-10", None),
    ],
)
def test_the_days_of_a_pause_and_the_wait_after_it(more, as_of, said):
    pauses = [Pause.parse(WINTER | more)]
    reason = why_paused(pauses, "flu", datetime.fromisoformat(as_of), timedelta(days=7))
    assert said in reason if said else reason is None


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"until": "2023-01-01"}, "before `from`"),
        ({"from": "06-01"}, "yearly = true"),
        ({"until": "2024-12-19", "yearly": True}, "shorter than a year"),
        ({"form": "2024-01-01"}, "Did you mean `from`"),
    ],
)
def test_a_pause_that_makes_no_sense_is_refused(more, said):
    with pytest.raises(InputError, match=said):
        Pause.parse(WINTER | more)

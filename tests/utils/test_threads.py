"""Cancellation of work on several threads."""

import pytest

from beliefnet.utils.threads import raise_if_cancelled, run_in_threads, use_cancellation_check


@pytest.mark.parametrize("worker_count", [1, 3])
def test_cancellation_reaches_nested_workers_and_ends_with_its_block(worker_count):
    completed_items = []

    def check_item_count():
        if len(completed_items) >= 10:
            raise TimeoutError

    def run_group(_):
        run_in_threads(completed_items.append, range(100), worker_count)

    with pytest.raises(TimeoutError), use_cancellation_check(check_item_count):
        run_in_threads(run_group, range(100), worker_count)
    assert 10 <= len(completed_items) < 10 + worker_count**2
    raise_if_cancelled()

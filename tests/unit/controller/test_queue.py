"""The order in which work is taken, and the pace at which requests go, on a virtual clock."""

import asyncio
import time

import pytest

from credhealer.controller.queue import RECHECK, REPORT, WorkQueue
from credhealer.kube.throttle import Throttle


@pytest.fixture
def run(monkeypatch):
    """Runs a coroutine on a loop whose clock jumps to the next timer, and gives `time` that clock."""
    loop, now = asyncio.new_event_loop(), 1000.0

    def jump(timeout):
        nonlocal now
        assert timeout is not None, "it would wait for ever"
        now += timeout and timeout + 1e-9
        return []

    monkeypatch.setattr(loop._selector, "select", jump)

    def run_it(coroutine):
        with monkeypatch.context() as patched:
            patched.setattr(time, "monotonic", lambda: now)
            patched.setattr(time, "time", lambda: now)
            return loop.run_until_complete(coroutine)

    yield run_it
    loop.close()


async def drain(queue):
    taken = []
    while len(queue):
        taken.append(await queue.take())
        queue.done(taken[-1])
    return taken


def test_actions_go_before_reports_then_the_nearest_expiry_then_the_first_to_come(run):
    queue = WorkQueue()
    queue.add("report", 1, REPORT)
    for key, expiry in (("z", None), ("a", None), ("late", 900), ("soon", 60)):
        queue.add(key, expiry)
    assert run(drain(queue)) == ["soon", "late", "z", "a", "report"]


def test_a_namespace_that_never_runs_out_of_urgent_work_delays_another_only_briefly(run):
    async def scenario():
        queue, taken = WorkQueue(), []
        for number in range(1000):
            queue.add(f"busy/{number}", expiry=1)
        queue.add("quiet/link", expiry=900)
        for number in range(50):
            queue.add(f"quiet/report-{number}", expiry=900, priority=REPORT)
        for _ in range(600):
            taken.append(key := await queue.take())
            queue.done(key)
            if key.startswith("busy/"):
                queue.add(key, expiry=1)
        return taken

    taken = run(scenario())
    assert taken.index("quiet/link") == 1
    assert sum(key.startswith("quiet/report") for key in taken) == 50


def test_a_key_waits_once_at_the_most_urgent_of_its_ranks(run):
    queue = WorkQueue()
    queue.add("twice", 5, REPORT)
    assert not queue.has_actions_waiting
    for key, expiry in (("other", 7), ("twice", 6), ("twice", 8)):
        queue.add(key, expiry)
    assert queue.has_actions_waiting
    assert run(drain(queue)) == ["twice", "other"]


def test_a_key_that_is_touched_during_its_work_is_taken_again_only_after_it(run):
    async def scenario():
        queue = WorkQueue()
        queue.add("key")
        await queue.take()
        queue.add("key")
        second_worker = asyncio.create_task(queue.take())
        await asyncio.sleep(60)
        assert (second_worker.done(), len(queue)) == (False, 1)
        queue.done("key")
        return await second_worker

    assert run(scenario()) == "key"


def test_the_soonest_delay_holds_and_an_alarm_rings_once_unless_it_is_cancelled(run):
    async def scenario():
        queue, start = WorkQueue(), time.time()
        for seconds in (30, 10, 20):
            queue.add_after(seconds, "delayed")
        queue.set_alarm("alarmed", start + 15)
        queue.set_alarm("cancelled", start + 15)
        queue.set_alarm("cancelled", None)
        await asyncio.sleep(0.5)
        taken = {}
        for second in range(60):
            queue.add_due_alarms()
            taken |= {second: keys} if (keys := await drain(queue)) else {}
            await asyncio.sleep(1)
        return taken

    assert run(scenario()) == {10: ["delayed"], 15: ["alarmed"]}


def test_a_seconds_worth_of_requests_goes_at_once_and_the_rest_at_the_rate(run):
    async def scenario():
        throttle, start = Throttle(10), time.monotonic()
        await asyncio.gather(*(throttle.wait() for _ in range(61)))
        return time.monotonic() - start

    assert run(scenario()) == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(
    ("retry_after", "pause"),
    [("7", 7), (None, 1), ("-3", 1), ("Wed, 21 Oct 2026 07:28:00 GMT", 1), ("9999", 60)],
)
def test_retry_after_is_honoured_within_reason(run, retry_after, pause):
    async def scenario():
        throttle, start = Throttle(200), time.monotonic()
        throttle.pause(retry_after)
        await throttle.wait()
        return time.monotonic() - start

    assert run(scenario()) == pytest.approx(pause, abs=0.01)


def test_rechecks_wait_for_every_status_and_superseded_places_do_not_pile_up(run):
    async def scenario():
        queue = WorkQueue()
        queue.add_after(1, "failing", expiry=1, priority=RECHECK)
        await asyncio.sleep(2)
        for _ in range(1000):
            queue.add("busy", priority=REPORT)
            queue.add("busy")
            queue.done(await queue.take())
        assert len(queue._keys[""]._heap) < 200
        queue.add("reporting", expiry=9, priority=REPORT)
        assert not queue.has_actions_waiting
        return await drain(queue)

    assert run(scenario()) == ["reporting", "failing"]

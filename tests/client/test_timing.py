import itertools
import math
import time

import pytest

from gemmsmith.measure.timing import FINAL, Effort, Rotation, Timer, interleave, remark


class Watch:
    def __init__(self, copies, seconds, log):
        self.copies, self.seconds, self.log = copies, seconds, log

    def run(self):
        self.log += self.copies
        return self.seconds * len(self.copies)

    def close(self):
        pass


def timer(seconds, rotation, log):
    return Timer(lambda copies: Watch(copies, seconds, log), rotation, 1e-3)


def test_short_calls_are_repeated_to_fill_a_sample():
    log = []
    sample = timer(2e-5, Rotation(5), log)
    log.clear()
    assert sample() == pytest.approx(2e-5)
    assert log == [0, 1, 2, 3, 4] * 10


def test_no_sample_of_short_calls_is_a_graphs_slow_first_run():
    class Graph(Watch):
        def run(self):
            extra, self.extra = getattr(self, "extra", 1.0), 0.0
            return super().run() * (1 + extra / 4)

    sample = Timer(lambda copies: Graph(copies, 5e-5, []), Rotation(64, graphs=True), 1e-3, 6e-5)
    assert [sample() for _ in range(4)] == pytest.approx([5e-5] * 4)


@pytest.mark.parametrize("seconds", [(1, 1), (1, 4e-4), (3e-4, 2e-4), (1e-5, 1e-5)])
def test_no_contender_finds_the_copy_that_another_has_just_used(seconds):
    log, rotation = [], Rotation(24)
    timers = {index: timer(each, rotation, log) for index, each in enumerate(seconds)}
    log.clear()
    interleave(timers)
    assert len(log) >= 2 * FINAL.rounds
    assert all(len(set(log[at : at + 12])) == 12 for at in range(len(log) - 12))


def test_rounds_are_whole_and_shuffled():
    order = []
    interleave({name: lambda name=name: order.append(name) or 1.0 for name in "abcd"})
    rounds = ["".join(order[at : at + 4]) for at in range(0, len(order), 4)]
    assert [sorted(each) for each in rounds] == [list("abcd")] * FINAL.rounds
    assert len({each[0] for each in rounds}) > 2


def test_a_slow_contender_gets_one_sample():
    assert interleave({"fast": lambda: 1.0, "slow": lambda: 2.0}, Effort()) == {"fast": [1.0] * 3, "slow": [2.0]}
    assert interleave({"beaten": lambda: 1.0}, Effort(), best=0.5) == {"beaten": [1.0]}


def test_noise_is_retaken_and_reported():
    jumpy, passing = itertools.cycle([1.0, 1.2, 1.5]), itertools.chain([1.0, 1.2, 1.5], itertools.repeat(1.2))
    effort = Effort(cutoff=2)
    samples = interleave({"steady": lambda: 1.0, "jumpy": jumpy.__next__, "passing": passing.__next__}, effort)
    assert [remark(each, effort) for each in samples.values()] == [
        "",
        "noisy: the median of 9 samples is uncertain by 10.3%",
        "retaken for noise: 6 samples",
    ]


def test_one_noisy_finalist_keeps_all_in_the_race():
    samples = interleave({"steady": lambda: 1.0, "jumpy": itertools.cycle([1.0, 1.2, 1.5]).__next__})
    assert len(samples["steady"]) == len(samples["jumpy"]) == 3 * FINAL.rounds


def test_zero_nan_and_infinite_samples_never_count():
    assert interleave({"odd": itertools.cycle([0.0, math.nan, math.inf]).__next__}, Effort()) == {"odd": []}


def test_no_round_starts_that_would_miss_the_deadline(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def second():
        now[0] += 1
        return 1.0

    assert interleave({"a": second, "b": second}, deadline=7.5) == {"a": [1.0] * 3, "b": [1.0] * 3}

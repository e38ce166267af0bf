"""The scheduling policies and the board, on made-up costs and a made-up clock."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import made_up
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coala import _profile
from coala._executor.board import Lane, Times
from coala._executor.costs import Estimator
from coala._executor.jobs import Job
from coala._executor.known import steps_of
from coala._executor.machines import Machine, costs_of
from coala._executor.moving import MovingBoard, board_class
from coala._kernels.running import OpenCLDevice
from coala.policies.balance import imbalances_after
from coala.policies.scheduling import DEFAULT, POLICIES

TIMES = st.one_of(st.floats(0, 100), st.sampled_from([0.0, 1.0, 2.0]))


@given(st.lists(st.tuples(TIMES, TIMES), min_size=1, max_size=40))
def test_the_fast_imbalance_is_the_plain_sum(devices):
    loads, seconds = map(list, zip(*devices, strict=True))
    for i, fast in enumerate(imbalances_after(np.array(loads), np.array(seconds))):
        after = [load + seconds[i] * (j == i) for j, load in enumerate(loads)]
        assert fast == pytest.approx(
            sum(abs(each - sum(after) / len(after)) for each in after), abs=1e-9
        )


class Simulation:
    """The lanes are the host and then GPUs, which are on another machine unless they are `beside`
    it. A job's argument has its seconds on each."""

    version = property(lambda self: tuple(self.board.is_alive))

    def __init__(self, policy, speeds=(1, 2, 1), beside=False, kind=None, **settings):
        self.now, self.ends, self.places, self.beside = 0.0, {}, {}, beside
        kind = kind or board_class(policy)
        self.board = kind(POLICIES[policy](), [], self, clock=lambda: self.now, **settings)
        for number, speed in enumerate(speeds):
            self.add(f"cuda:{number}" if number else "host", speed)

    def add(self, device, speed=1):
        worker = "" if self.beside else device
        self.board.add([Lane(worker, device, 0, SimpleNamespace(speed_of=lambda _: speed))])

    def costs(self, job):
        seconds = np.array(job.arguments[: len(self.board.lanes)], float)
        seconds[~self.board.is_alive] = np.inf
        at_best = np.minimum(seconds, job.keywords.get("profiled", seconds))
        return Times(seconds, np.zeros(len(seconds)), at_best)

    def seconds_on(self, job, lane):
        return job.arguments[self.board.lanes.index(lane)]

    def vote(self, job):
        return None

    def run(self, jobs, after_submitting=lambda: None):
        jobs = [Job(min, list(each), {}, "") for each in jobs]
        assert all(self.board.offer(job) for job in jobs)
        after_submitting()
        while True:
            assert not list(self.board.offer_again())
            self.board.improve()
            for job, _ in self.board.due():
                assert job not in self.places
                self.places[job], self.ends[job] = job.lane, self.now + job.arguments[job.lane]
            if not self.ends:
                return [self.places[job] for job in jobs]
            self.now = self.ends.pop(job := min(self.ends, key=self.ends.get))
            self.board.withdraw(job)


@pytest.mark.parametrize(
    ("policy", "places"),
    [
        ("earliest-finish", "111012"),
        ("smart-balance", "110211"),
        ("fastest-device", "111111"),
        ("classified", "111111"),
        ("first-come-first-served", "012111"),
        ("gpu-first", "120111"),
        ("no-cpu", "121111"),
        ("round-robin", "012012"),
        ("weighted-round-robin", "102110"),
        ("least-connections", "012012"),
        ("weighted-least-connections", "101210"),
    ],
)
def test_each_policy_places_as_its_name_says(policy, places):
    assert "".join(map(str, Simulation(policy).run([(3.5, 1, 4.4)] * 6))) == places


COSTS = st.lists(
    st.tuples(*[st.one_of(st.floats(0.1, 9), st.just(np.inf))] * 3).filter(
        lambda each: min(each) < np.inf
    ),
    max_size=20,
)


@given(st.sampled_from(list(POLICIES)), COSTS, st.booleans())
def test_every_job_runs_once_and_where_it_can(policy, jobs, beside):
    simulation = Simulation(policy, beside=beside)
    places = simulation.run(jobs)
    assert all(job[place] < np.inf for job, place in zip(jobs, places, strict=True))
    assert not simulation.board.loads().any()


@given(COSTS, st.booleans())
def test_the_default_is_never_slower_than_one_device(jobs, beside):
    simulation = Simulation(DEFAULT, beside=beside)
    simulation.run(jobs)
    assert simulation.now <= min(map(sum, zip(*jobs, strict=True)), default=0) + 1e-9


def test_an_idle_lane_takes_over_what_it_is_best_at():
    """The second job was no reason to wake the host, until the long ones came."""
    places = Simulation(DEFAULT, (1, 1)).run([(99, 1), (3, 1), (18, 1), *[(99, 1)] * 16])
    assert places == [1, 0, *[1] * 17]


@pytest.mark.parametrize(("ahead", "place"), [(20, 1), (30, 0)])
def test_a_far_slower_lane_gets_a_job_only_with_time_to_spare(ahead, place):
    assert Simulation(DEFAULT, (1, 1)).run([*[(99, 1)] * ahead, (19, 1)])[-1] == place


@pytest.mark.parametrize(("on_host", "helps"), [(1.9, True), (2.1, False)])
def test_the_host_helps_its_own_gpu_only_if_it_is_half_as_fast(on_host, helps):
    assert (0 in Simulation(DEFAULT, (1, 1), beside=True).run([(on_host, 1)] * 30)) == helps
    assert 0 in Simulation(DEFAULT, (1, 1)).run([(on_host, 1)] * 30)


@pytest.mark.parametrize(("count", "helps"), [(45, False), (80, True)])
def test_the_host_helps_its_own_gpu_only_with_a_long_queue(count, helps):
    """An idle device that cannot run the jobs makes no difference."""
    jobs = [(0.0015, 0.001, np.inf)] * count
    assert (0 in Simulation(DEFAULT, beside=True).run(jobs)) == helps
    assert 0 in Simulation(DEFAULT).run(jobs)


@pytest.mark.parametrize(("on_host", "place"), [(0.0009, 0), (0.0011, 1)])
def test_the_host_is_woken_only_for_a_gain(on_host, place):
    assert Simulation(DEFAULT, (1, 1), beside=True).run([(on_host, 0.002)]) == [place]


@pytest.mark.parametrize(("on_gpu", "places"), [(2, {1}), (4, {0, 1})])
def test_a_gpu_that_has_been_slowed_gets_help_only_from_a_faster_host(on_gpu, places):
    board = Simulation(DEFAULT, (1, 1), beside=True).board
    jobs = [Job(min, [3, on_gpu], {"profiled": [3, 1]}, "") for _ in range(30)]
    assert all(map(board.offer, jobs))
    assert {job.lane for job in jobs} == places


class Counting(MovingBoard):
    moves = 0

    def _move(self, job, position):
        self.moves += 1
        assert self.moves < 500, "a job goes back and forth"
        super()._move(job, position)


def test_a_job_whose_move_shortens_a_gpus_queue_does_not_move_back():
    """The host is faster than the GPU beside it, though not once it has woken."""
    board = Simulation(DEFAULT, (1, 1), beside=True, kind=Counting).board
    job = Job(min, [0.0595, 0.06], {}, "")
    board.add([Lane("far", "cuda:0", 0, board.lanes[0].machine)])
    job.arguments.append(0.01)
    assert board.offer(Job(min, [np.inf, np.inf, 1], {}, "")) and board.offer(job)
    assert job in dict(board.due()) and board.moves <= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("policy", [DEFAULT, "fastest-device"])
def test_loads_stay_finite_if_a_device_fails_under_its_waiting_jobs(policy):
    board = Simulation(policy, (1, 1)).board
    jobs = [Job(min, [9, 1], {}, "", likenesses=["alike"]) for _ in range(3)]
    assert all(map(board.offer, jobs))
    for job in jobs:
        job.arguments[1] = np.inf
    board.revise(["alike"])
    assert board.loads().tolist() == [0, 3]
    for job in jobs:
        board.withdraw(job)
    assert not board.loads().any()


class Thorough(MovingBoard):
    """Takes no job's lane for granted."""

    def _quote_of(self, times):
        self._choice_from = 0
        return super()._quote_of(times)._replace(choice_from=0)


@given(COSTS, st.sampled_from([0.001, 0.01]))
def test_the_defaults_shortcuts_change_no_placement(jobs, unit):
    jobs = np.multiply(jobs, unit).tolist()
    thorough = Simulation(DEFAULT, beside=True, kind=Thorough)
    assert Simulation(DEFAULT, beside=True).run(jobs) == thorough.run(jobs)


@pytest.mark.parametrize(
    ("policy", "on_host", "starts"),
    [(DEFAULT, 3, True), (DEFAULT, 0.5, False), ("no-cpu", 1, True)],
)
def test_a_job_with_no_choice_does_not_wait_for_those_that_came_with_it(policy, on_host, starts):
    board = Simulation(policy, (1, 1), beside=True).board
    assert board.offer(Job(min, [on_host / 1000, 0.002], {}, ""))
    assert (board.start_by == 0) == starts and board.start_by < 0.1
    assert len(list(board.due())) == 1
    assert board.start_by == np.inf


def test_a_distant_lane_is_not_sent_a_trickle_while_jobs_are_arriving():
    board, hurries = Simulation("round-robin", (1,), lead=8, batch=4).board, []
    for _ in range(16):
        board.offer(Job(min, [1], {}, "", steps=["known"]))
        hurries.append(board.start_by == 0 and len(list(board.due())))
    assert [each for each in hurries if each] == [4, 4]


def test_the_board_says_when_the_next_job_is_due():
    simulation = Simulation(DEFAULT, (1,), lead=2)
    board = simulation.board
    for _ in range(2):
        board.offer(Job(min, [10], {}, "", steps=["known"]))
    assert (len(list(board.due())), board.seconds_until_due()) == (1, 8)
    simulation.now = 7.9
    assert not list(board.due())
    simulation.now = 8.1
    assert (len(list(board.due())), board.seconds_until_due()) == (1, np.inf)


def test_a_waiting_job_leaves_the_host_once_it_is_known_to_be_a_hindrance():
    simulation = Simulation(DEFAULT, (1, 1), beside=True)
    jobs = [Job(min, [1.5, 1], {}, "") for _ in range(30)]
    assert all(map(simulation.board.offer, jobs))
    assert any(job.lane == 0 for job in jobs)
    for job in jobs:
        job.arguments[0] = 3
    assert [lane.device for _, lane in simulation.board.due()] == ["cuda:1"]


@pytest.mark.parametrize(("long", "place"), [(20, 1), (30, 0)])
def test_the_host_does_not_wait_for_a_gpu_that_is_in_a_long_job(long, place):
    board = Simulation(DEFAULT, (1, 1), beside=True).board
    first, early, late = (Job(min, each, {}, "") for each in ([9999, long], [3, 1], [3, 1]))
    assert board.offer(first) and board.offer(early)
    assert [job for job, _ in board.due()] == [first]
    board.improve()
    assert board.offer(late)
    assert early.lane == late.lane == place


def test_the_host_takes_over_from_a_gpu_that_is_gone():
    simulation = Simulation(DEFAULT, (1, 1), beside=True)
    assert simulation.run([(9, 1)] * 3, lambda: simulation.board.remove(1)) == [0] * 3


@given(st.lists(st.tuples(*[st.floats(1, 4)] * 3), min_size=1, max_size=5))
def test_a_few_jobs_get_the_best_placement(jobs):
    def loads(places):
        return np.bincount(places, [job[at] for job, at in zip(jobs, places, strict=True)])

    def score(places):
        return loads(places).max() + loads(places).sum() / 10

    board = Simulation(DEFAULT, lead=-1).board  # so that nothing is taken over
    placed = [Job(min, list(each), {}, "") for each in jobs]
    assert all(map(board.offer, placed))
    board.improve()
    best = min(map(score, itertools.product(range(3), repeat=len(jobs))))
    assert 0.989 * score([job.lane for job in placed]) <= best


def test_lanes_come_and_go():
    simulation = Simulation(DEFAULT, (1, 1))

    def replace_the_gpu():
        simulation.board.remove(1)
        simulation.add("cuda:2")

    assert set(simulation.run([(1, 1, 1)] * 8, replace_the_gpu)) == {0, 2}
    assert simulation.now == 4


@pytest.mark.parametrize(("steps", "started"), [([], 2), (["known"], 7)])
def test_a_distant_lane_is_sent_enough_short_jobs_to_keep_it_busy(steps, started):
    board = Simulation(DEFAULT, (1,), depth=2, lead=4.5).board
    for _ in range(9):
        board.offer(Job(min, [1], {}, "", steps=steps))
    assert len(list(board.due())) == started


@pytest.mark.parametrize(("earlier", "sent"), [([], 7), ([[1]], 10)])
def test_no_more_is_sent_behind_a_job_that_is_overdue_or_a_lanes_first(earlier, sent):
    simulation = Simulation(DEFAULT, (1,), depth=2, lead=4.5)
    simulation.run(earlier)
    for _ in range(99):
        simulation.board.offer(Job(min, [1], {}, "", steps=["known"]))
    started = []
    for simulation.now in range(99):
        started += simulation.board.due()
    assert len(started) == sent


def test_news_of_a_jobs_time_counts_for_those_that_have_been_sent():
    simulation = Simulation(DEFAULT, (1,), depth=2, lead=4.5)
    board = simulation.board
    jobs = [Job(min, [1], {}, "", steps=["known"], likenesses=["alike"]) for _ in range(9)]
    assert all(map(board.offer, jobs)) and len(list(board.due())) == 7
    for job in jobs:
        job.arguments[0] = 3
    board.revise(["alike"])
    assert board.loads() == [27]
    for job in jobs[:4]:
        board.withdraw(job)
    assert (board.loads(), list(board.due())) == ([15], [])


class Learning:
    """By the profile, a product takes 1 s on the host, and a quarter of that on the device."""

    def __init__(self, opening=0.0, speed=1):
        models = [
            made_up.model("openblas", 2e6 * speed),
            made_up.model("clblast", 8e6 * speed, opening),
        ]
        profile = made_up.profile(models, [made_up.bus("clblast")])
        machine = Machine(_profile.encode(profile), 1024, 1)
        self.lanes = [Lane("", device, 0, machine) for device in machine.devices]
        self.estimator = Estimator(
            SimpleNamespace(resident=lambda _: {}, network_seconds=lambda _: 0)
        )
        self.estimator.take_stock(self.lanes)

    def place(self, on_device=0.25):
        arrays = [np.ones((100, 100))] * 2
        job = Job(np.matmul, arrays, {}, "", seen=arrays, steps=steps_of(np.matmul, arrays, {}))
        position = int(np.add(*self.estimator.costs(job)[:2]).argmin())
        self.estimator.learn(job, self.lanes[position], on_device if position else 1)
        return position


def test_a_device_is_opened_once_it_would_have_saved_as_much():
    """Unless the worker has it open already."""
    cold, warm = Learning(opening=2), Learning(opening=2)
    warm.estimator.note_opened("", {("clblast", "opencl:0")})
    assert [cold.place() for _ in range(5)] == [0, 0, 0, 1, 1]
    assert warm.place() == 1


def test_one_slow_run_shuts_no_device_out_and_two_not_for_ever():
    learning = Learning()
    assert [learning.place(on_device=3) for _ in range(3)] == [1, 1, 0]
    places = [learning.place() for _ in range(99)]
    assert (places[:50], places[-9:]) == ([0] * 50, [1] * 9)


def test_short_jobs_teach_about_other_functions_that_take_about_as_long():
    learning = Learning(speed=1000)

    def predicted(function, side):
        arrays = [np.ones((side, side))] * 2
        job = Job(function, arrays, {}, "", seen=arrays, steps=steps_of(function, arrays, {}))
        return job, learning.estimator.costs(job).seconds[1]

    before = [predicted(np.dot, side)[1] for side in (100, 300)]
    for _ in range(2):
        learning.estimator.learn(predicted(np.matmul, 100)[0], learning.lanes[1], 3 * before[0])
    after = [predicted(np.dot, side)[1] for side in (100, 300)]
    assert after == pytest.approx([3 * before[0], before[1]], rel=0.05)


def test_a_gpu_with_two_names_is_one_lane_and_uses_cuda(monkeypatch):
    monkeypatch.setattr(made_up, "description", lambda _: "a GPU")
    models = [
        made_up.model("openblas", 1e6),
        made_up.model("cublas", 2e6),
        made_up.model("clblast", 3e6),
    ]
    both = made_up.profile(models, [made_up.bus("cublas"), made_up.bus("clblast")])
    one = made_up.profile(models[:2], [made_up.bus("cublas")])
    (step,) = steps_of(np.matmul, [np.ones((50, 50))] * 2, {})
    for profile in both, one:
        opencl = OpenCLDevice("opencl:0", "a GPU", False), OpenCLDevice("opencl:1", "PoCL", True)
        machine = Machine(_profile.encode(profile), 1024, 1, opencl=opencl)
        assert machine.devices == ["host", "cuda:0", "opencl:1"]
        assert costs_of(machine, step, 0)["cuda:0"].library == "cublas"


@pytest.mark.parametrize(
    ("is_cpu", "speed", "devices"), [(True, 0.9, 1), (True, 2, 2), (False, 0.9, 2)]
)
def test_opencl_on_the_processor_is_no_second_pair_of_hands(is_cpu, speed, devices):
    models = [made_up.model("openblas", 1e6), made_up.model("clblast", speed * 1e6)]
    bus = replace(made_up.bus("clblast"), is_cpu=is_cpu)
    machine = Machine(_profile.encode(made_up.profile(models, [bus])), 1024, 1)
    (step,) = steps_of(np.matmul, [np.ones((50, 50))] * 2, {})
    assert len(costs_of(machine, step, 0)) == devices

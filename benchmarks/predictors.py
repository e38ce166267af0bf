"""How well each predictor chooses on dgemm shapes that it has not seen, which are really timed.

Run `coala calibrate` first. The profile is left as it is. The best predictor is the one that
cross-validation names, before any of these shapes has been timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from gemm_choice import SHAPES, median_times, product, seeded_shapes
from parts import describe_machine
from products import timed

import coala
from coala import _profile
from coala._calibration.learn import workers
from coala._models import fitting, native
from coala._models.active import retrained, with_choice
from coala._models.command import SCORE_HEADINGS, cells_of, saved_profile
from coala._models.comparison import best_usable, compare, score_of
from coala._models.contest import contest_of
from coala._tables import table
from coala.policies.predictors import KINDS, problem_with

MOST_TIME_LOST, LEAST_DEVICE_ACCURACY = 0.02, 0.98
SMALLEST_VOLUME = 32**3  # up to which no predictor is asked
# A routine that nobody picks is not timed if it is predicted to be this far behind, and this slow.
HOPELESS, LONG_SECONDS = 4, 0.001
AGAIN = "a second timing"  # which shows how much of the errors is the machine's noise

FORECASTING = """
import json, sys
from coala._explain import Question, forecast
from coala.routines.table import OPERATIONS

for values in json.load(sys.stdin):
    candidates, _ = forecast(Question(OPERATIONS["dgemm"], [*values, 0]))
    best = min((each for each in candidates if not each.problem), key=lambda each: each.seconds)
    print(best.library, best.device)
"""


def unseen_values(contest):
    """Column-major, and so with the m and n of numpy's product exchanged."""
    seen = set(map(tuple, contest.values[:, :3].tolist()))
    sizes = ((n, m, k) for m, n, k in seeded_shapes(2 * SHAPES) if m * n * k > SMALLEST_VOLUME)
    return np.array([[*each, 0, 0] for each in sizes if each not in seen][:SHAPES])


def choices_in_runtime(profile, path, contest, values):
    """The routine with the least time in a new process's forecast, once all are open."""
    with tempfile.TemporaryDirectory() as home:
        _profile.save(profile, Path(home, path.name))
        lines = subprocess.check_output(
            [sys.executable, "-P", "-c", FORECASTING],
            input=json.dumps(values.tolist()),
            env=os.environ | {"COALA_HOME": home},
            text=True,
        ).splitlines()
    routines = [f"{model.library} {model.device}" for model in contest.rivals]
    return np.array([routines.index(line) for line in lines])


def choices_of(name, profile, path, contest, values):
    if not KINDS[name].runs_in_c:
        classifier = fitting.fit_classifier(name, contest, contest.seconds)
        return classifier.choose(native.traits_of(contest.operation, values))
    profile, problems = retrained(with_choice(profile, name, ["dgemm"]), lambda *_: None)
    assert not problems, problems
    return choices_in_runtime(profile, path, contest, values)


def with_reachable_rivals(profile):
    """Only dgemm's, and of each library only the first device, which is where prefer: goes."""
    firsts = {}
    for model in contest_of(profile, "dgemm").rivals:
        firsts.setdefault(model.library, model)
    return replace(profile, models=list(firsts.values()), predictors={})


def open_rivals(rivals):
    """Each one's policy."""
    for model in rivals[1:]:
        with coala.use(f"prefer:{model.library}") as run:
            for side in (64, 1024):
                a, b, multiply = product(side, side, side)
                timed(multiply, a, b)
        places = {(row["library"], row["device"]) for row in run.report().rows}
        assert places == {(model.library, model.device)}, run.report()
    return ["host", *(f"prefer:{model.library}" for model in rivals[1:])]


def time_shapes(contest, values, choices, seconds):
    """As many as there is time for. A routine that is not timed has its prediction."""
    policies, records = open_rivals(contest.rivals), contest.records(contest.rivals)
    unmeasured = np.zeros((len(values), len(policies)))
    times = native.seconds_of(contest.operation, values, records, unmeasured)
    is_timed = times < np.maximum(HOPELESS * times.min(axis=1, keepdims=True), LONG_SECONDS)
    for each in choices.values():
        is_timed[np.arange(len(values)), each] = True
    end = time.monotonic() + seconds
    for row, (n, m, k) in enumerate(values[:, :3].tolist()):
        if time.monotonic() > end:
            return times[:row], is_timed[:row]
        contenders = {i: policy for i, policy in enumerate(policies) if is_timed[row, i]}
        for i, median in median_times(*product(m, n, k), contenders).items():
            times[row, i] = median
    return times, is_timed


def report(contest, values, choices, best, times, is_timed):
    count, libraries = len(times), [model.library for model in contest.rivals]
    winners = np.where(is_timed, times, np.inf).argmin(axis=1)
    times = np.where(is_timed | (times > times[np.arange(count), winners, None]), times, np.inf)
    rows = [
        [model.library, model.device, str(is_timed[:, i].sum()), str(np.sum(winners == i))]
        for i, model in enumerate(contest.rivals)
    ]
    print(f"\n{count} unseen shapes\n{table(['library', 'device', '>timed', '>wins'], rows)}\n")
    scores = {name: score_of(c[:count], times, contest.devices) for name, c in choices.items()}
    rows = [[name + " (best)" * (name == best), *cells_of(each)] for name, each in scores.items()]
    print(table(["predictor", *SCORE_HEADINGS], rows))

    def verdict(is_met):
        return "met" if is_met else "MISSED"

    lost, right = scores[best].time_lost, scores[best].device_accuracy
    print(f"\n{best} loses {lost:.2%} of the oracle's time: {verdict(lost <= MOST_TIME_LOST)}")
    if right is not None:
        is_met = right >= LEAST_DEVICE_ACCURACY
        print(f"It picks the best device for {right:.1%} where they differ: {verdict(is_met)}")
    chosen = choices[best][:count]
    print("Its worst choices, column-major:")
    for row in np.argsort(times.min(axis=1) - times[np.arange(count), chosen])[:5]:
        figures = (
            f"{libraries[i]} {times[row, i] * 1e6:.0f}" for i in np.flatnonzero(is_timed[row])
        )
        print(f"  {values[row, :3].tolist()} on {libraries[chosen[row]]}, in us:", *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=75, help="for each timing of the shapes")
    options = parser.parse_args()
    describe_machine()
    profile, path = saved_profile()
    profile = with_reachable_rivals(profile)
    contest = contest_of(profile, "dgemm")
    names = [name for name in KINDS if not problem_with(name)]
    # All training comes first, since it forks, and no device is open yet.
    with workers(profile.threads, profile.threads) as pool:
        usable = [name for name in names if KINDS[name].runs_in_c]
        best = best_usable(compare(contest, usable, pool, lambda *_: None)).name
    values = unseen_values(contest)
    choices = {name: choices_of(name, profile, path, contest, values) for name in names}
    times, is_timed = time_shapes(contest, values, choices, options.seconds)
    again, was_timed = time_shapes(contest, values, choices, options.seconds)
    count = min(len(times), len(again))
    choices[AGAIN] = np.where(was_timed, again, np.inf).argmin(axis=1)
    report(contest, values, choices, best, times[:count], is_timed[:count])


if __name__ == "__main__":
    main()

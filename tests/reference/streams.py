"""The predictor's parts, written slowly and in full. Each handles one signal or one prediction."""

import math

import numpy as np

from nexting.streams.auto.lessons import MISSING, OPENING, STEP


def realised_return(signal, t, gamma, cuts):
    """The weighted mean of the values after row t, or NaN if under 99% of its weight is there."""
    end = next((s for s in range(t + 1, len(signal)) if cuts[s]), len(signal))
    later = np.asarray(signal[t + 1 : end], float)
    weights = (1 - gamma) * gamma ** np.arange(len(later)) * ~np.isnan(later)
    if weights.sum() < 0.99 - 1e-12 or np.isnan(signal[t]):
        return np.nan
    return weights @ np.nan_to_num(later) / weights.sum()


def memory_feature(signal, starts, length):
    """The distance from a moving average that has not yet taken in the present value."""
    distances = []
    for value, start in zip(signal, starts, strict=True):
        average = value if start else average  # noqa: F821
        distances.append(value - average)
        average += (value - average) / length
    rms = np.sqrt(np.cumsum(np.square(distances)) / np.arange(1, len(signal) + 1))
    return np.clip(np.divide(distances, rms, out=np.zeros(len(rms)), where=rms > 0), -4, 4)


def least_squares(features, lessons, memory, lam=0.9, prior=0.2):
    """Keep the matrix itself, and solve afresh on every row. Returns latest and steady values."""
    n = features.shape[1]
    every = max(1, memory // (2 * n))
    kept = math.exp(-every / memory)
    A, (w, steady, z, x) = np.eye(n) / prior, np.zeros((4, n))
    gamma, power, updates, values = 0.0, 1.0, 0, []
    for x_next, kind, cumulant, gamma_next in zip(features, *lessons, strict=True):
        if kind == STEP:
            if updates % every == 0:
                turn = int(updates // every % n)
                power += (x @ x / n + 1e-10 - power) * (1 - kept)
                A *= kept
                A[turn, turn] += (1 - kept**n) / (prior * max(1, 0.1 / power))
            A += np.outer(x - gamma * (1 - lam) * z, x)
            z = gamma * lam * z + x
            gain = np.linalg.solve(A, z)
            delta = cumulant + gamma_next * w @ x_next - w @ x
            w = w + delta * gain / max(1 - gamma_next * x_next @ gain, 0.5)
            updates += 1
            steady = steady + (w - steady) * 2 / min(updates + 1, 60 * memory)
        if kind != MISSING:
            x, gamma = x_next, gamma_next * (kind == STEP)
        values.append((w @ x_next, steady @ x_next))
    return np.transpose(values)


def active_tiles(point):
    """Four tilings of six tiles over each coordinate, and over five pairs."""
    places = (np.clip(point, -1, 1) + 1) * 3 + 1 / 8
    found, first = [], 0
    pairs = [(0, 1), (1, 2), (3, 4), (3, 5), (4, 5)]
    for group in [(i,) for i in range(len(point))] + [p for p in pairs if max(p) < len(point)]:
        for shifts in [(0, 0), (0.25, 0.75), (0.5, 0.5), (0.75, 0.25)]:
            found.append(
                first + sum(int(places[i] + shifts[d]) * 7**d for d, i in enumerate(group))
            )
            first += 7 ** len(group)
    return found, first


def seats(features, errors, target, gamma):
    """Who sits where on each row of an unbroken episode. `features` is [row, input, 4]."""
    seated = [i for i in range(7) if i != target][:6]
    trace, sums, squares, size, history = features[0], 0, 0, 0.0, [list(seated)]
    for t in range(1, len(errors)):
        size += (abs(errors[t]) - size) / min(t, 100)
        product, trace = trace * errors[t] / size, 0.9 * gamma * trace + features[t]
        sums, squares = sums * (1 - 1 / 3000) + product, squares * (1 - 1 / 3000) + product**2
        if t % 50 == 0:
            scores = (sums**2 / squares).sum(axis=1)
            best = max(set(range(len(scores))) - {target, *seated}, key=scores.__getitem__)
            weakest = min(seated, key=scores.__getitem__)
            if scores[best] > 1.5 * scores[weakest] + 4:
                seated[seated.index(weakest)] = best
        history.append(list(seated))
    return history


def guarded(experts, lessons, horizon, blends):
    """Keep every sample, and work each one's return out from the rows. `experts` is [row, 4]."""
    kinds, cumulants, discounts = lessons
    pace = min(1, 4 * math.pi / horizon)
    delay = round(pace * horizon)
    losses, mixes = np.zeros((2, len(blends))), np.zeros((2, 4))
    samples, account, changes = [], np.zeros(3), []
    usual = phase = limit = opened = 0

    def so_far(first, now):
        rows = [s for s in range(first + 1, now + 1) if kinds[s] != MISSING]
        weights = np.cumprod([1, *discounts[rows]])
        return weights[:-1] @ cumulants[rows], weights[-1]

    def entries(sample, now):
        row, _, *predictions = sample
        truth = so_far(row, now)[0]
        return np.array([abs(truth), *(abs(truth) - abs(truth - p) for p in predictions)])

    def aged(age):
        return [
            s for s in samples[len(samples) - age :][:1] if len(samples) >= age and s[0] >= opened
        ]

    for t, said in enumerate(experts):
        usual += (abs(said[0] + said[1]) - usual) / min(t + 1, 40 * horizon)
        bold = int(abs(said[0] + said[1]) > 2.5 * usual)
        proposed, phase = mixes[bold] @ said, phase + pace
        changes.append(np.clip(proposed, -limit, limit))
        opened = t if kinds[t] == OPENING else opened
        if kinds[t] == MISSING or phase < 1:
            continue
        phase %= 1
        for row, was, *_ in aged(delay):
            truth, rest = so_far(row, t)
            losses[was] *= 1 - 1 / (40 * delay)
            losses[was] += abs(truth + rest * proposed - blends @ experts[row])
            weights = np.exp(-25 * (losses[was] / losses[was].min() - 1))
            weights[0] *= 2
            mixes[was] = weights @ blends / weights.sum()
        for sample in aged(2 * delay + 1):
            account = account * (1 - 1 / (100 * delay)) + entries(sample, t)
        samples.append((t, bold, changes[-1], proposed))
        pending = [entries(s, t) for s in samples[-2 * delay - 1 :] if s[0] >= opened]
        baseline, earned, lead = account + sum(pending)
        funds = 1.3 * max(min(earned, account[1]) + 0.008 * baseline, 0) + 3 * max(
            lead - 0.3 * baseline, 0
        )
        limit = funds / delay
    return changes

"""The predictor's parts, written slowly and in full. Each handles one signal or one prediction."""

import math

import numpy as np

from nexting.prediction.models.fast_experts import JUMP, MISSING, START, STEP


def realised_return(signal, t, gamma, cuts):
    """The weighted mean of the values after row t, or NaN if the row cannot be scored."""
    end = next((s for s in range(t + 1, len(signal)) if cuts[s]), len(signal))
    later = np.asarray(signal[t + 1 : end], float)
    weights = (1 - gamma) * gamma ** np.arange(len(later))
    if weights.sum() < 0.99 - 1e-12 or np.isnan(signal[t]):
        return np.nan
    weights *= ~np.isnan(later)
    if weights.sum() < 0.01 * (1 - gamma):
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


def least_squares(features, transitions, memory, lam=0.9, prior=0.2):
    """Keep the matrix itself, and solve afresh on every row.

    Returns the latest and the steady values, and then their TD errors.
    """
    n = features.shape[1]
    every = max(1, memory // (2 * n))
    kept = math.exp(-every / memory)
    A, (w, steady, z, x) = np.eye(n) / prior, np.zeros((4, n))
    gamma, power, updates, values = 0.0, 1.0, 0, []
    for x_next, kind, cumulant, gamma_next in zip(features, *transitions, strict=True):
        delta = steady_delta = 0.0
        if kind == STEP:
            steady_delta = cumulant + gamma_next * steady @ x_next - steady @ x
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
        values.append((w @ x_next, steady @ x_next, delta, steady_delta))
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


def selected_inputs(features, errors, target, gamma):
    """The input in each slot on each row of an unbroken episode. `features` is [row, input, 4]."""
    selected = [i for i in range(7) if i != target][:6]
    trace, sums, squares, size, history = features[0], 0, 0, 0.0, [list(selected)]
    for t in range(1, len(errors)):
        size += (abs(errors[t]) + 1e-100 - size) / min(t, 100)
        product, trace = trace * errors[t] / size, 0.9 * gamma * trace + features[t]
        sums, squares = sums * (1 - 1 / 3000) + product, squares * (1 - 1 / 3000) + product**2
        if t % 50 == 0:
            scores = (sums**2 / squares).sum(axis=1)
            best = max(set(range(len(scores))) - {target, *selected}, key=scores.__getitem__)
            weakest = min(selected, key=scores.__getitem__)
            if scores[best] > 1.5 * scores[weakest] + 4:
                selected[selected.index(weakest)] = best
        history.append(list(selected))
    return history


def guarded(experts, transitions, horizon, blends):
    """Keep every sample, and work each one's return out from the rows. `experts` is [row, 4]."""
    kinds, cumulants, discounts = transitions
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
        opened = t if kinds[t] == START else opened
        if kinds[t] == MISSING or phase < 1:
            continue
        phase %= 1
        for row, was, *_ in aged(delay):
            truth, rest = so_far(row, t)
            losses[was] *= 1 - 1 / (40 * delay)
            losses[was] += abs(truth + rest * proposed - blends @ experts[row]) + 1e-300
            weights = np.exp(-25 * (losses[was] / losses[was].min() - 1))
            weights[0] *= 2
            mixes[was] = weights @ blends / weights.sum()
        recent = slice(samples[-26][0] + 1 if len(samples) >= 26 else 0, t + 1)
        has_moved = (cumulants[recent][kinds[recent] != MISSING] != 0).any()
        for sample in aged(2 * delay + 1):
            account = account * (1 - has_moved / (100 * delay)) + entries(sample, t)
        samples.append((t, bold, changes[-1], proposed))
        pending = [entries(s, t) for s in samples[-2 * delay - 1 :] if s[0] >= opened]
        baseline, earned, lead = account + sum(pending)
        funds = 1.3 * max(min(earned, account[1]) + 0.008 * baseline, 0) + 3 * max(
            lead - 0.3 * baseline, 0
        )
        limit = funds / delay
    return changes


def braked(y, proposed, length, is_mean, learn):
    """The predicted changes after the brake, for one episode with no missing value."""
    delay, gamma = round(length), 1 - 1 / length if is_mean else 1.0
    density = min(1, math.e**2 / delay)
    patience, tolerated = (20, 0.25) if learn else (1, 0)
    drawdown = baseline = size = losing = share = 0
    changes = []
    for t, c in enumerate(proposed):
        s = t - delay
        if s >= 0 and int((s + 1) * density) > int(s * density):
            truth = np.diff(y[s : t + 1]) @ gamma ** np.arange(delay)
            rest = is_mean * gamma**delay * c
            losing = losing + 1 if drawdown > 0 else min(losing + 1, 3)
            memory = min(losing, 5 * density * delay)
            baseline += (density * delay * abs(truth + rest / 2) - baseline) / memory
            size += (abs(proposed[s]) - size) / memory
            drawdown += abs(truth + rest - proposed[s]) - abs(truth + rest / 2)
            drawdown = np.clip(drawdown, 0, patience * baseline + density * delay * size)
            share = np.interp(drawdown / (patience * baseline), [tolerated, 1], [0, 1])
        changes.append(c - share * np.clip(c, -8 * size, 8 * size))
    return changes


def changes_and_jumps(signal, starts):
    """Each row's plain change, and its jump once cut down. A missing value is NaN."""
    changes, jumps = np.zeros((2, len(signal)))
    sizes, limit, last, open_jump, its_cut = [], 0.0, math.nan, 0.0, 0.0
    for t, value in enumerate(signal):
        if starts[t]:
            last, open_jump = math.nan, 0.0
        step, last = value - last, last if math.isnan(value) else value
        if math.isnan(step) or step == 0:
            continue
        sizes.append(abs(step))
        if len(sizes) <= 3:
            limit = math.pi**2 * min(sizes)
            continue
        if abs(step + open_jump) < abs(open_jump) / math.pi:
            jumps[t], open_jump = -its_cut, 0.0
        elif abs(step) > limit:
            jumps[t] = its_cut = np.sign(step) * limit / 4
            open_jump = step
        else:
            changes[t] = step
        limit = np.clip(math.pi**2 * abs(step), 0.999 * limit, 2 * limit)
    return changes, jumps


def resets(signal, changes, jumps):
    """The rows whose jump is a reset, for a signal with no holes and no spikes."""
    steps = np.diff(signal, prepend=signal[0])
    found = []
    set_aside = 0.0
    for t in np.flatnonzero(jumps):
        drift = changes[:t].sum() + steps[found].sum()
        is_small = abs(steps[t]) <= math.pi * min(abs(drift), abs(set_aside))
        if steps[t] * drift < 0 and steps[t] * set_aside > 0 and is_small:
            found.append(t)
        elif abs(steps[t]) <= math.pi * abs(drift):
            set_aside += steps[t]
    return found


def scaled(signal, changes, jumps):
    """Where each value stands against the running mean and spread, for a signal with no holes."""
    up = np.sign(next(move for move in changes + jumps if move))
    first = np.flatnonzero(changes)[0]
    mean, spread, places = signal[first] - changes[first] / 2, abs(changes[first]), [0.0] * first
    for t in range(first, len(signal)):
        if t > first:
            pull, count = np.clip((signal[t] - mean) / spread, -6, 6), t - first + 2
            mean, spread = mean + pull * spread / count, spread * (1 + (pull**2 - 1) / (2 * count))
        places.append(up * (signal[t] - mean) / (2.43 * spread))
    return np.clip(places, -1, 1)


def lesson(t, observed, changes, jumps, starts, horizon):
    """Look back from row t for the last value, and spread the change evenly over the wait."""
    if not observed[t]:
        return (MISSING,)
    before = next((s for s in reversed(range(t)) if observed[s]), None)
    if before is None or t - before > horizon or starts[before + 1 : t + 1].any():
        return (START,)
    gamma, rows = 1 - 1 / horizon, t - before
    cumulant = sum(gamma**k * changes[t] / rows for k in range(rows))
    return (JUMP,) if jumps[t] else (STEP, cumulant, gamma**rows)


def surprises(signal, predicted, horizon):
    """For an unbroken episode in which the signal always moves."""
    gamma = 1 - 1 / horizon
    squares = ((1 - gamma) * signal[1:] + gamma * predicted[1:] - predicted[:-1]) ** 2
    steps = np.diff(signal) ** 2
    recent, usual, late_square, late_step, ratios = 0.0, 0.0, 0.0, 0.0, [0.0]
    for n, square in enumerate(squares, 1):
        recent += (square - recent) / 5
        ratios.append(math.sqrt(recent / (usual + (n <= 200) * recent * 5 / (n + 4))))
        recent = min(recent, 100 * usual)
        usual += (square - usual) / min(n, 100 + n / 8, 10_000)
        late_square += (square - late_square) / min(n, 100)
        late_step += (steps[n - 1] - late_step) / min(n, 100)
        if n * (1 - gamma) < 50:
            usual = min(usual, 1.5 * late_square / late_step * steps[:n].mean())
    return ratios


def mean_sum_so_far(t, cumulants, ends):
    """The mean, over the rows whose event has come by row t, of the sum up to that event."""
    events = np.flatnonzero(ends[: t + 1])
    sums = [
        cumulants[s + 1 : events[events > s][0] + 1].sum() for s in range(max(events, default=0))
    ]
    return np.mean(sums) if sums else math.nan


def rates_of_a_question(ends, rho):
    """Each row's step size and trace decay, in an unbroken episode with no discount."""
    steps, decays, ratios, waiting, usual_wait = [], [], [], 0.0, 0.0
    for t in range(len(ends)):
        cut = t == 0 or rho[t - 1] == 0
        waiting = 1 + (0 if cut or ends[t] else waiting)
        usual_wait += (waiting - usual_wait) / (len(ratios) + 1)
        ratios += [] if cut else [rho[t - 1]]
        step = max(0.5 / (1 + len(ratios) / 1000), 0.02) / (1 + usual_wait / 30)
        steps.append(0.0 if cut else min(step * ratios[-1] / np.mean(ratios), 1))
        decays.append(1 - 1 / (10 + max(waiting, usual_wait) / 5) if rho[t] else 0.0)
    return np.array(steps), np.array(decays)

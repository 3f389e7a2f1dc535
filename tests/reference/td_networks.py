"""Slow, obvious twins of the two TD networks. They follow Figure 3 of the paper line by line."""

import collections
import itertools

import numpy as np


def logistic(s):
    return 1 / (1 + np.exp(-s))


class Twin:
    """Node i has `parents[i]` and `conditions[i]`, either of which may be None.

    It ends in `asked[i]`: a symbol, or with `n_bits` the place of a bit. It keeps its action until
    it sees one of `until[i]`, and otherwise goes on with the chance `gamma[i]`.
    """

    def __init__(
        self, parents, conditions, asked, n_actions, n_symbols=2, n_bits=None,
        lam=1.0, lookahead=None, history=0, until=None, gamma=None,
    ):  # fmt: skip
        self.parents, self.conditions, self.asked = parents, conditions, asked
        self.n, self.n_actions, self.n_bits = len(parents), n_actions, n_bits
        self.lam, self.history = lam, history
        self.until, self.gamma = until or [None] * self.n, gamma or [0] * self.n
        self.lookahead = 1 if lam == 0 else lookahead
        self.pairs = list(itertools.product(range(n_actions), range(n_symbols)))
        self.traces, self.t, self.updates = [], 0, 0
        self.start()

    def start(self):
        self.y, self.episode = np.zeros(self.n), []

    def shows(self, o, symbol):
        return o[symbol] if self.n_bits else float(o == symbol)

    def beta(self, node, o):
        return 1 if any(self.shows(o, s) for s in self.until[node] or ()) else 1 - self.gamma[node]

    def has_option(self, node):
        return node is not None and (self.gamma[node] > 0 or self.has_option(self.parents[node]))

    def target(self, node, y, o):
        parent, beta = self.parents[node], self.beta(node, o)
        stopped = self.shows(o, self.asked[node]) if parent is None else y[parent]
        return beta * stopped + (1 - beta) * y[node]

    def met(self, chances, a):
        """A trace has the chance of being at each node. Keep the nodes that take this action."""
        return {node: c for node, c in chances.items() if self.conditions[node] in (None, a)}

    def onward(self, chances, o):
        """The chances after a step, with None for the observation."""
        after = collections.Counter()
        for node, chance in chances.items():
            after[node] += chance * (1 - self.beta(node, o))
            after[self.parents[node]] += chance * self.beta(node, o)
        return {node: chance for node, chance in after.items() if chance > 0}

    def cues(self, episode, longest):
        """For each length and each channel, a one-hot of the episode's last pairs."""
        cues = []
        for length in range(1, longest + 1):
            for bit in range(self.n_bits or 1):
                last = tuple((a, o[bit] if self.n_bits else o) for a, o in episode[-length:])
                cues += [last == pairs for pairs in itertools.product(self.pairs, repeat=length)]
        return cues


class TDNetworkTwin(Twin):
    def __init__(
        self, *questions, alpha=1.0, gradient="paper", answer_network="per-action",
        misprint=False, **options,
    ):  # fmt: skip
        super().__init__(*questions, **options)
        self.alpha, self.gradient, self.misprint = alpha, gradient, misprint
        self.printed = answer_network == "printed"
        size = len(self.input(0))
        self.weights = np.full((self.n, size), 1 / size)

    def input(self, a):
        cues = self.cues(self.episode, self.history + 1)
        if self.printed:
            return np.concatenate([cues, self.y])
        return np.concatenate([[1], cues, np.kron(np.arange(self.n_actions) == a, self.y)])

    def step(self, a, o, learn=True):
        traces, self.traces = self.traces if self.episode else [], []
        self.episode.append((a, o))
        x = self.input(a)
        y = logistic(self.weights @ x)
        for i, k, x_k, y_k, chances in traces:
            for node, chance in self.met(chances, a).items():
                z, p = self.target(node, self.y if self.misprint else y, o), self.y[node]
                q = y_k[i] if self.has_option(i) else p
                slope = q * (1 - q) if self.gradient == "paper" else 1
                if learn:
                    decay = self.lam ** (self.t - k - 1)
                    self.weights[i] += self.alpha * chance * (z - p) * slope * x_k * decay
                    self.updates += 1
            chances = self.onward(self.met(chances, a), o)
            chances.pop(None, None)
            if chances and self.t - k != self.lookahead:
                self.traces.append((i, k, x_k, y_k, chances))
        self.traces += [(i, self.t, x, y, {i: 1}) for i in range(self.n)]
        self.y, self.t = y, self.t + 1
        return y


class LeastSquaresTwin(Twin):
    """It lists each prediction's targets, and weights them by Equation 6."""

    def __init__(self, *questions, **options):
        super().__init__(*questions, **options)
        self.by_pair = (self.n_bits or 1) == 1
        shape = (self.n, len(self.pairs) if self.by_pair else self.n_actions)
        size = len(self.input())
        self.weights, self.E = np.zeros((*shape, size)), np.zeros(shape)
        self.P = np.zeros((*shape, size, size)) + 10 * np.eye(size)

    def input(self):
        if self.by_pair:
            return np.concatenate([[1], self.cues(self.episode[:-1], self.history), self.y])
        return np.concatenate([[1], self.cues(self.episode, self.history + 1), self.y])

    def step(self, a, o, learn=True):
        traces, self.traces, goes_on = self.traces, [], bool(self.episode)
        self.episode.append((a, o))
        x = self.input()
        case = self.pairs.index((a, o[0] if self.n_bits else o)) if self.by_pair else a
        y = logistic(self.weights[:, case] @ x)
        for i, case_k, x_k, targets, chances, settled in traces:
            # `settled` is the part of the target from the branches that have ended.
            if goes_on and (met := self.met(chances, a)):
                settled += sum(c * self.y[node] for node, c in chances.items() if node not in met)
                chances = self.onward(met, o)
                settled += chances.pop(None, 0) * self.shows(o, self.asked[i])
                targets = [*targets, settled + sum(c * y[node] for node, c in chances.items())]
                if chances and len(targets) != self.lookahead:
                    self.traces.append((i, case_k, x_k, targets, chances, settled))
                    continue
            if learn and targets:
                V = (1 - self.lam) * sum(self.lam**n * z for n, z in enumerate(targets))
                self.kalman_step(i, case_k, x_k, V + self.lam ** len(targets) * targets[-1])
        self.traces += [(i, case, x, [], {i: 1}, 0) for i in range(self.n)]
        self.y = y
        return y

    def kalman_step(self, i, case, x, V):
        w, P = self.weights[i, case], self.P[i, case]
        p = logistic(w @ x)
        s = max(p * (1 - p), abs(V - p) / 5, 0.003)
        g = P @ x
        w += g * (V - p) / (1 + s * x @ g)
        P -= s * np.outer(g, g) / (1 + s * x @ g)
        self.E[i, case] += (V - p) ** 2
        np.fill_diagonal(
            P, np.minimum(P.diagonal() + 0.02 * (1 + w**2) / (2 + self.E[i, case]), 1e3)
        )
        self.updates += 1


def outcome(twin, node, actions, seen, starts, t):
    """The part of a node's outcome that the steps after t show, and the share that they show."""
    chances, shown, share = {node: 1}, 0, 0
    for a, o, opens in zip(actions[t + 1 :], seen[t + 1 :], starts[t + 1 :], strict=True):
        chances = {} if opens else twin.onward(twin.met(chances, a), o)
        stopped = chances.pop(None, 0)
        shown, share = shown + stopped * twin.shows(o, twin.asked[node]), share + stopped
    return shown, share


def true_answers(twin, transitions, emissions, policy):
    """`[state, node]`, by applying each node's one-step target until nothing changes."""
    n_actions, n_states, n_symbols = emissions.shape
    answers = np.zeros((n_states, twin.n))
    while True:
        after = np.zeros_like(answers)
        for node, a, reached, o in np.ndindex(twin.n, n_actions, n_states, n_symbols):
            taken = policy[a] if twin.conditions[node] is None else twin.conditions[node] == a
            chances = taken * transitions[a, :, reached] * emissions[a, reached, o]
            after[:, node] += chances * twin.target(node, answers[reached], o)
        if abs(after - answers).max() < 1e-12:
            return after
        answers = after

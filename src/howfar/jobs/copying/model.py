"""Each person's chance of each answer when working alone, and the likelihood ratio of copying."""

import math
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np

from howfar.catalogue.pair import Pair, pack_bits
from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices
from howfar.engine.choose import Scoring
from howfar.engine.kernels.expr import End, Expr, Parts, cell, guarded, limit, maximum, total
from howfar.engine.kernels.functions import exp, log
from howfar.engine.sides import DenseSide
from howfar.jobs.copying.versions import indicators
from howfar.prepare.answers.sheets import Sheets

_RIDGE = 0.25  # keeps an option that nobody chose possible
_HABITS = np.array([0, 0.3, 0.6, 0.9])
_LONG_RUN, _IN_A_RUN = 10, 0.99
_FEW_OPTIONS, _MOST_SHARED_OPTIONS, _IMPOSSIBLE = 6, 16, -50.0
_SHARES_COPIED = (0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.98)
_FEWEST_MISTAKES, _SAME_MISTAKES = 4, 0.75  # with fewer, good sheets are alike by nature
_AMONG_THE_BEST = 0.75  # a perfect sheet may not be first, by the commonest answers
_LARGE_CLASS = 500  # in which a ring is too small a part to teach the model its answers


@dataclass(frozen=True)
class Model:
    """For each question, a multinomial logit on the person's score; and habits of repeating."""

    answers: Indices
    """Numbered within each question."""
    weights: Floats
    """(question, intercept or slope, option)"""
    abilities: Floats
    habits: Floats
    """For each person and question, the chance of just repeating the last answer."""

    @classmethod
    def fit(cls, sheets: Sheets) -> "Model":
        answers, width = sheets.answers, len(sheets.options)
        # Where most questions have the same few options, each keeps its number in all of them.
        questions_with = np.bincount(
            np.concatenate([np.unique(column[column >= 0]) for column in answers.T]),
            minlength=width,
        )
        shared = np.flatnonzero((4 * questions_with > answers.shape[1]) | (width <= _FEW_OPTIONS))
        shares_options = 0 < len(shared) <= _MOST_SHARED_OPTIONS
        shared = shared if shares_options else shared[:0]
        answers = np.column_stack([_renumbered(column, shared) for column in answers.T])
        width = max(2, len(shared), answers.max() + 1)
        right = (sheets.right.sum(axis=1) + 0.5) / (sheets.answered.sum(axis=1) + 1)
        abilities = np.log(right / (1 - right))
        counted = _are_witnesses(sheets)
        spread = abilities[counted].std()
        abilities = (abilities - abilities[counted].mean()) / (spread if spread > 1e-9 else 1)
        levels, level_of = np.unique(abilities, return_inverse=True)

        def fit_question(column: Indices) -> Floats:
            # An option that only other questions have must take no chance from this one's.
            size = max(2, len(shared), column.max() + 1)
            cells = (level_of * size + column)[(column >= 0) & counted]
            counts = np.bincount(cells, minlength=len(levels) * size).reshape(-1, size)
            weights = np.array([[_IMPOSSIBLE], [0.0]]).repeat(width, axis=1)
            weights[:, :size] = _fit_logit(levels, counts)
            return weights

        weights = np.array([fit_question(column) for column in answers.T])
        model = cls(answers, weights, abilities, np.zeros(answers.shape))
        if not shares_options:
            return model
        return replace(model, habits=_habits(sheets, model.own_chances()))

    def chances(self, people: slice | Indices) -> Floats:
        """The chance of each option, by (person, question, option)."""
        logits = self.weights[:, 0] + self.abilities[people, None, None] * self.weights[:, 1]
        alone, last = _softmax(logits), np.roll(self.answers[people], 1, axis=1)
        last[:, 0] = -1
        habits = np.where(last >= 0, self.habits[people], 0)[:, :, None]
        return (1 - habits) * alone + habits * (last[:, :, None] == np.arange(alone.shape[2]))

    def own_chances(self) -> Floats:
        """The chance of the answer that each person gave to each question. 1 for a blank."""

        def of_people(people: slice) -> Floats:
            answers = self.answers[people]
            chances = np.take_along_axis(self.chances(people), answers[:, :, None], 2)[:, :, 0]
            return np.where(answers >= 0, chances, 1)

        spans = resources.spans(0, len(self.answers), 1 + 500_000 // self.weights.size)
        return np.vstack(resources.run(of_people, spans))


def _are_witnesses(sheets: Sheets) -> Flags:
    """The sheets to learn from. Of those with the same mistakes, only the first two are.

    So a ring weighs as a pair does, and cannot make its own mistakes look usual.
    """
    if len(sheets.answers) > _LARGE_CLASS:
        return np.ones(len(sheets.answers), bool)
    mistakes = indicators(np.where(sheets.right, -1, sheets.answers))
    same = (mistakes @ mistakes.T).toarray()
    needed = np.maximum(_FEWEST_MISTAKES, _SAME_MISTAKES * same.diagonal())
    copies_before = np.tril(same >= np.maximum.outer(needed, needed), -1).sum(axis=1)
    # With no key, what looks like the best sheets' mistakes may be the answers to hard questions.
    scores = sheets.right.sum(axis=1)
    return (copies_before < 2) | (
        ~sheets.has_key & (scores >= np.quantile(scores, _AMONG_THE_BEST))
    )


def _renumbered(answers: Indices, shared: Indices) -> Indices:
    """One question's answers, numbered with the shared options first and then its own."""
    order = np.append(shared, np.setdiff1d(answers[answers >= 0], shared))
    numbers = np.full(max(answers.max(), order.max(initial=0)) + 2, -1)
    numbers[order] = np.arange(len(order))
    return numbers[answers]


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def _fit_logit(levels: Floats, counts: Indices) -> Floats:
    """A logit's weights by Newton's method, from each option's count at each level of ability."""
    design, totals = np.column_stack([np.ones(len(levels)), levels]), counts.sum(axis=1)
    weights = np.zeros((2, counts.shape[1]))

    def loss(weights: Floats) -> float:
        logs = np.log(_softmax(design @ weights).clip(1e-300))
        return _RIDGE / 2 * (weights**2).sum() - (counts * logs).sum()

    for _ in range(100):
        resources.checkpoint()
        chances = _softmax(design @ weights)
        slope = design.T @ (chances * totals[:, None] - counts) + _RIDGE * weights
        spread = chances[:, :, None] * (np.eye(counts.shape[1]) - chances[:, None, :])
        outer = design[:, :, None] * design[:, None, :] * totals[:, None, None]
        curvature = np.einsum("lab,lij->aibj", outer, spread).reshape(weights.size, -1)
        curvature = curvature + _RIDGE * np.eye(weights.size)
        step = np.linalg.solve(curvature, slope.ravel()).reshape(2, -1)
        while np.abs(step).max() > 0.1 and loss(weights - step) > loss(weights):
            step /= 2
        weights = weights - step
        if np.abs(step).max() < 1e-7:
            break
    return weights


def _habits(sheets: Sheets, chances: Floats) -> Floats:
    """Each person's chance of repeating the last answer, by question.

    Some mark one letter down the page, and some do so once their time runs out.
    """
    repeats = np.zeros(sheets.answers.shape, bool)
    repeats[:, 1:] = (sheets.answers[:, 1:] == sheets.answers[:, :-1]) & sheets.answered[:, 1:]
    follows = sheets.answered & np.roll(sheets.answered, 1, axis=1)
    follows[:, 0] = False
    by_habit = np.where(follows, repeats, chances)
    fits = [np.log((1 - habit) * chances + habit * by_habit).sum(axis=1) for habit in _HABITS]
    runs = np.cumsum(~repeats.ravel()).reshape(repeats.shape)
    lengths, wrong = (
        np.bincount(runs.ravel(), weights) for weights in (None, ~sheets.right.ravel())
    )
    is_guessing = (lengths >= _LONG_RUN) & (2 * wrong >= lengths)
    return np.where(repeats & is_guessing[runs], _IN_A_RUN, _HABITS[np.argmax(fits, axis=0), None])


def sheets_side(answers: Indices, chances: Floats) -> DenseSide:
    """The sheets as a side for the engine. `chances` are those of each person's own answers."""

    def encode(people: slice | Indices) -> Parts:
        answered = answers[people] >= 0
        parts = {
            "values": np.where(answered, answers[people], np.nan),
            "known": pack_bits(answered),
        }
        for at, share in enumerate(_SHARES_COPIED):
            parts[f"gain{at}"] = np.log1p(share / (1 - share) / chances[people])
        return parts

    return DenseSide(len(answers), encode, 8 * answers.shape[1] * (2 + len(_SHARES_COPIED)))


def _log_ratios(copier: End) -> list[Expr]:
    """The log likelihood ratio for each share copied.

    A question adds log(1 - share), and its gain too if the two agree.
    """
    pair = Pair("float64")
    return [
        total(cell(copier, f"gain{at}", np.float64), "values", pair.a == pair.b)
        + pair.shared_columns * math.log1p(-share)
        for at, share in enumerate(_SHARES_COPIED)
    ]


def _ceiling(log_ratios: list[Expr]) -> Expr:
    """An upper bound on the log ratios.

    The log ratio is concave in the share, so the line through the first two bounds the rest.
    """
    (low, high), (first, second) = _SHARES_COPIED[:2], log_ratios[:2]
    return maximum(first, second + (second - first) * ((_SHARES_COPIED[-1] - high) / (high - low)))


@cache
def scoring() -> Scoring:
    """Minus the natural log of the mean ratio. Tiles that cannot reach the top skip most sums."""
    ways = _log_ratios("left"), _log_ratios("right")
    peak = reduce(maximum, ways[0] + ways[1])
    ratios = [exp(log_ratio - peak) for log_ratio in ways[0] + ways[1]]
    score = -(peak + log(sum(ratios[1:], ratios[0]) / len(ratios)))
    ceiling = maximum(_ceiling(ways[0]), _ceiling(ways[1])) + 1e-6
    return Scoring(guarded(-ceiling <= limit(np.float64), score), {})

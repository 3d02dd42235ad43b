"""Many L2 logistic regressions on one matrix, solved together as matrix products.

Each fit minimises  Σ weight · log(1 + exp(−sign · score)) + ‖coefficients‖² / 2C,  which is scikit-learn's objective.
A fit's weights mask out its held-out rows. The method is nonlinear conjugate gradients, preconditioned with
the matrix that all the fits share.
"""

from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from deceptray.errors import RunError

TOLERANCE = 1e-4  # on any score
MOST_STEPS = 5000
MOST_LINE_SEARCH_STEPS = 30
MOST_NEWTON_STEPS = 200
CELLS_IN_CACHE = 2**15  # fits × rows of one line search, which passes over them many times
LARGEST_EXPONENT = 80  # far from overflow, and the probability is 0 to any precision that matters


class Inputs(Protocol):
    """The rows as each fit sees them. `splits` says whose scaling each fit uses. Arrays are (fits, …)."""

    width: int

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients, which is each row's score."""

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals."""

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """About (curvature · XᵀX + I / C)⁻¹ gradient."""

    def leverage(self, curvature: np.ndarray, C: float) -> np.ndarray:
        """The largest xᵀ(curvature · XᵀX + I / C)⁻¹x over the rows, or a bound on it."""


@dataclass(frozen=True)
class Fits:
    """The solved regressions."""

    scores: np.ndarray  # (fits, rows), held-out rows included
    coefficients: np.ndarray  # (fits, width)
    intercepts: np.ndarray  # (fits,)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _derivatives(scores: np.ndarray, sign: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss's first and second derivatives in each score. It works in place, since most time is spent here."""
    wrong = np.multiply(scores, sign)
    np.minimum(wrong, LARGEST_EXPONENT, out=wrong)
    np.exp(wrong, out=wrong)
    wrong += 1
    np.reciprocal(wrong, out=wrong)  # now the probability of the wrong class
    first = wrong * weight
    second = np.subtract(1, wrong, out=wrong)
    second *= first
    first *= sign
    return np.negative(first, out=first), second


@dataclass
class _Unfinished:
    """The state of the fits that have not converged yet. Every array has one entry or row for each such fit."""

    number: np.ndarray  # its place among all the fits
    splits: np.ndarray
    sign: np.ndarray
    weight: np.ndarray
    share: np.ndarray  # the weights, summing to 1
    scores: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray
    first_derivative: np.ndarray  # of the loss, in each score
    second_derivative: np.ndarray
    moved: np.ndarray  # the most that the last step changed any score

    # What conjugate gradients remember of the last step.
    direction: np.ndarray
    intercept_direction: np.ndarray
    last_gradient: np.ndarray
    last_intercept_gradient: np.ndarray
    last_size: np.ndarray


@dataclass
class _Gradient:
    """The objective's gradient for each unfinished fit."""

    coefficients: np.ndarray
    intercept: np.ndarray
    curvature: np.ndarray  # the second derivative in the intercept
    preconditioned: np.ndarray
    size: np.ndarray  # the gradient's squared length under the preconditioner


def fit(inputs: Inputs, splits: np.ndarray, sign: np.ndarray, weight: np.ndarray, C: float, intercept: bool) -> Fits:
    """`sign` (±1) and `weight` are (fits, rows). A fit with no weight scores 0 everywhere."""
    count, rows = weight.shape
    result = Fits(np.zeros((count, rows)), np.zeros((count, inputs.width)), np.zeros(count))
    fits = _start(np.flatnonzero(weight.any(axis=1)), splits, sign, weight, inputs.width)
    for _ in range(MOST_STEPS):
        gradient = _gradient(fits, inputs, C, intercept)
        # By Cauchy–Schwarz, no score is further than this from its optimum if the preconditioner is the Hessian.
        leverage = inputs.leverage(gradient.curvature / rows, C) + intercept / gradient.curvature
        error = np.sqrt(np.abs(gradient.size) * leverage)
        done = ((error < TOLERANCE) & (fits.moved < TOLERANCE)) | (gradient.size <= 0)
        if done.any():
            result.scores[fits.number[done]] = fits.scores[done]
            result.coefficients[fits.number[done]] = fits.coefficients[done]
            result.intercepts[fits.number[done]] = fits.intercept[done]
            _keep_only(fits, ~done)
            _keep_only(gradient, ~done)
        if len(fits.number) == 0:
            return result
        _choose_direction(fits, gradient)
        _take_step(fits, inputs, C, intercept)
    raise RunError(f"{len(fits.number)} probe fits did not converge in {MOST_STEPS} steps. Lower probe.C.")


def _start(numbers: np.ndarray, splits: np.ndarray, sign: np.ndarray, weight: np.ndarray, width: int) -> _Unfinished:
    """The fits with these numbers, each at zero."""
    count = len(numbers)
    sign, weight = sign[numbers].astype(float), weight[numbers]
    scores = np.zeros(weight.shape)
    first, second = _derivatives(scores, sign, weight)
    return _Unfinished(
        number=numbers,
        splits=splits[numbers],
        sign=sign,
        weight=weight,
        share=weight / weight.sum(axis=1, keepdims=True),
        scores=scores,
        coefficients=np.zeros((count, width)),
        intercept=np.zeros(count),
        first_derivative=first,
        second_derivative=second,
        moved=np.full(count, np.inf),
        direction=np.zeros((count, width)),
        intercept_direction=np.zeros(count),
        last_gradient=np.zeros((count, width)),
        last_intercept_gradient=np.zeros(count),
        last_size=np.full(count, np.inf),
    )


def _keep_only(state: _Unfinished | _Gradient, kept: np.ndarray) -> None:
    for field in fields(state):
        setattr(state, field.name, getattr(state, field.name)[kept])


def _gradient(fits: _Unfinished, inputs: Inputs, C: float, intercept: bool) -> _Gradient:
    curvature = np.maximum(fits.second_derivative.sum(axis=1), 1e-300)
    residuals, intercept_gradient = fits.first_derivative, np.zeros(len(curvature))
    if intercept:
        # Measuring scores from their training mean uncouples the intercept from the coefficients.
        intercept_gradient = fits.first_derivative.sum(axis=1)
        residuals = fits.first_derivative - fits.share * intercept_gradient[:, None]
    gradient = inputs.backward(residuals, fits.splits)
    gradient += fits.coefficients / C
    preconditioned = inputs.precondition(gradient, curvature / fits.weight.shape[1], C)
    return _Gradient(
        coefficients=gradient,
        intercept=intercept_gradient,
        curvature=curvature,
        preconditioned=preconditioned,
        size=_dot(gradient, preconditioned) + intercept_gradient**2 / curvature,
    )


def _choose_direction(fits: _Unfinished, gradient: _Gradient) -> None:
    """Polak–Ribière, restarted wherever the old direction would lead uphill."""
    preconditioned_intercept = gradient.intercept / gradient.curvature
    overlap = _dot(fits.last_gradient, gradient.preconditioned)
    overlap += fits.last_intercept_gradient * preconditioned_intercept
    beta = np.maximum(0, gradient.size - overlap) / fits.last_size
    slope_along_old = _dot(gradient.coefficients, fits.direction) + gradient.intercept * fits.intercept_direction
    beta = np.where(beta * slope_along_old < gradient.size / 2, beta, 0)

    fits.direction *= beta[:, None]
    fits.direction -= gradient.preconditioned
    fits.intercept_direction = beta * fits.intercept_direction - preconditioned_intercept
    fits.last_gradient = gradient.coefficients
    fits.last_intercept_gradient = gradient.intercept
    fits.last_size = gradient.size


def _take_step(fits: _Unfinished, inputs: Inputs, C: float, intercept: bool) -> None:
    change = inputs.forward(fits.direction, fits.splits)
    intercept_change = np.zeros(len(change))
    if intercept:
        intercept_change = fits.intercept_direction - _dot(change, fits.share)
        change += intercept_change[:, None]
    linear, quadratic = _dot(fits.coefficients, fits.direction) / C, _dot(fits.direction, fits.direction) / C
    step = np.empty(len(change))
    at_once = max(1, CELLS_IN_CACHE // change.shape[1])
    for start in range(0, len(change), at_once):
        own = slice(start, start + at_once)
        step[own], fits.scores[own], fits.first_derivative[own], fits.second_derivative[own] = _line_search(
            scores=fits.scores[own],
            change=change[own],
            sign=fits.sign[own],
            weight=fits.weight[own],
            first=fits.first_derivative[own],
            second=fits.second_derivative[own],
            linear=linear[own],
            quadratic=quadratic[own],
        )
        fits.moved[own] = step[own] * np.abs(change[own]).max(axis=1)
    fits.coefficients += step[:, None] * fits.direction
    fits.intercept += step * intercept_change


def _line_search(
    scores: np.ndarray,
    change: np.ndarray,
    sign: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    linear: np.ndarray,
    quadratic: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Newton's method along each fit's direction, kept inside a bracket, until the slope has fallen tenfold.

    `first` and `second` are the loss's derivatives at `scores`. The penalty's slope is linear + step × quadratic.
    Gives the step, and the scores and both derivatives after it.
    """
    squared = change * change
    slope = _dot(first, change) + linear
    enough = 0.1 * np.abs(slope)
    step, low, high = np.zeros_like(slope), np.zeros_like(slope), np.full_like(slope, np.inf)
    for _ in range(MOST_LINE_SEARCH_STEPS):
        unsettled = np.abs(slope) > enough
        newton = step - slope / np.maximum(_dot(second, squared) + quadratic, 1e-300)
        inside = (low <= newton) & (newton < high)
        step = np.where(unsettled, np.where(inside, newton, (low + np.minimum(high, low + 1e6)) / 2), step)
        reached = step[:, None] * change
        reached += scores
        first, second = _derivatives(reached, sign, weight)
        slope = _dot(first, change) + linear + step * quadratic
        if (np.abs(slope) <= enough).all():
            break
        low, high = np.where(slope < 0, step, low), np.where(slope > 0, step, high)
    return step, reached, first, second


def fit_few_inputs(inputs: np.ndarray, sign: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Coefficients for C = 1 and no intercept, where each fit has its own (rows, width) inputs. Newton's method."""
    coefficients = np.zeros((len(inputs), inputs.shape[2]))
    scores = np.zeros(weight.shape)
    first, second = _derivatives(scores, sign, weight)
    for _ in range(MOST_NEWTON_STEPS):
        gradient = (first[:, None] @ inputs)[:, 0] + coefficients
        hessian = (inputs.transpose(0, 2, 1) * second[:, None]) @ inputs + np.eye(inputs.shape[2])
        direction = -np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if np.abs(direction).max() < 1e-8:
            return coefficients
        change = (inputs @ direction[..., None])[..., 0]
        step, scores, first, second = _line_search(
            scores=scores,
            change=change,
            sign=sign,
            weight=weight,
            first=first,
            second=second,
            linear=_dot(coefficients, direction),
            quadratic=_dot(direction, direction),
        )
        coefficients += step[:, None] * direction
    raise RunError("Condition C's second regression did not converge.")

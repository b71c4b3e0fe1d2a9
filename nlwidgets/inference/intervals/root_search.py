"""One profile followed outward: where to refit next, and when it has ended.

Along a profile, tau is the root of the rise in the criterion, in units of the dispersion (Bates and
Watts 1988, section 6.1). It is a straight line for a linear model, so secant steps find where it
reaches the critical value. A profile that levels off below that value has no limit.

Places here are the quantity times its side, so that outward is up.
"""

from math import copysign, inf, isfinite, isinf, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from nlwidgets.arrays import Array
from nlwidgets.thresholds import FAR_OUT, LEVEL_RISE

_MOST_RESTARTS = 4
_STRIDE = 5.0
_VAST = 1e100
_HAIR = 1e-3


class Point(NamedTuple):
    at: float
    tau: float
    theta: Array


def _over(top: float, bottom: float) -> float:
    return top / bottom if bottom else nan


class RootSearch:
    """`inner` is the last point below the critical value, `behind` the one before it, and `outer`
    the nearest above; `latest` and `last` are the two newest of any kind."""

    def __init__(
        self,
        origin: Point,
        earlier: Point,
        bound: float,
        reach: float,
        size: float,
        is_unscaled: bool,
        usual_size: float,
    ) -> None:
        """`earlier` is on the Wald line, as far behind the origin as the limit should be ahead.

        `size` is the estimate's, and it `is_unscaled` if its standard error is no guide. One that
        has run towards zero has not gone far until it is well past its `usual_size`.
        """
        self.origin, self.bound, self.size, self.is_unscaled = origin, bound, size, is_unscaled
        self.yardstick = max(size, usual_size)
        self.reach, self.critical = reach, -earlier.tau
        self.inner = self.latest = origin
        self.behind = self.last = earlier
        self.outer = Point(inf, inf, origin.theta)
        #: Set for a smooth, well-determined fit whose first refit was near Wald's limit.
        self.is_nearly_linear = False
        self.straight, self.rose, self.retried = False, inf, inf
        #: The last rise in tau for each e-fold of the place, and whether that has fallen away.
        self.pace, self.is_slowing = 0.0, False
        #: For how many steps it has been level, and how often it has been reopened.
        self.level = self.restarts = 0
        #: The steps taken towards `outer` since it was found, and where it was last reopened.
        self.approaches, self.reopened = 0, -inf
        #: Where it looked just past zero, to see whether the curve ends there or further on.
        self.past_zero: float | None = None
        self.limit = bound if origin.at >= bound else None

    def _aim(self) -> float:
        """Where the newest points say that the critical value is reached."""
        (at, tau, _), last, critical = self.latest, self.last, self.critical
        if not (
            self.straight
            and (self.is_nearly_linear or last is self.origin)
            and not self.is_unscaled
        ):
            return at + _over((critical - tau) * (at - last.at), tau - last.tau)
        # The way gone for each unit of tau changes little, and at the origin it is Wald's.
        origin = self.origin.at
        rate = _over(at - origin, tau)
        last_rate = (last.at - origin) / last.tau if last.tau else self.reach / critical
        return origin + critical * (
            rate + _over((rate - last_rate) * (critical - tau), tau - last.tau)
        )

    def _is_pinned_down(self, tolerance: float) -> bool:
        """Whether `_aim` is within the tolerance, so that no further refit is needed."""
        miss = abs(self.latest.tau / self.critical - 1)
        last_miss = abs(self.last.tau / self.critical - 1)
        # If nearly linear, the aim's error is a few hundredths of the product of the misses.
        return miss < tolerance or (
            self.is_nearly_linear and self.straight and miss * last_miss < 15 * tolerance
        )

    def _onward(self, aim: float, step: int) -> float:
        """The next place to try on a profile that has not yet passed the critical value."""
        low, origin = self.inner.at, self.origin.at
        far = low + max((_STRIDE - 1) * (low - origin), min(self.reach, 3 * self.size))
        far = max(far, origin + 2 * self.reach) if self.straight else far
        onward = min(aim, far) if aim > low else far
        # Some profiles rise by the decade, as that of a in a*exp(b*year) does: stride out.
        ratio = low / self.behind.at if self.behind.at else copysign(inf, low)
        decades, stride = not self.straight and ratio > 0 and step > 1, ratio * ratio
        if decades and low > 0 and stride > 16:
            # One that is levelling off must be seen to, before the arithmetic gives out.
            onward = low * min(stride, 30.0 if self.is_slowing else 1e3 ** min(step - 1, 10))
        # Zero may be a wall with another branch of the curve beyond, so cross it only in a line.
        wall = low < -self.size / _VAST and not self.straight
        if wall and (self.is_unscaled or (decades and stride < 0.02) or onward > low / 10):
            onward = low * (min(max(stride, 1e-12), 0.1) if decades else 0.1)
        # A strict bound cannot be reached, so the limit is the bound if the profile gets that near.
        return onward if isinf(self.bound) else min(onward, self.bound - (self.bound - low) / 30)

    def target(self, step: int) -> float:
        low, high, aim = self.inner.at, self.outer.at, self._aim()
        if not isfinite(high):
            return self._onward(aim, step)
        if self._may_end_at_zero:
            self.past_zero = high / 1000
            return self.past_zero
        # A secant to a point that is very high would only creep.
        steep = max(self.latest.tau, self.last.tau) > 20 * self.critical
        if low < aim < high and (step < 8 or step % 3) and not steep:
            return aim
        if self.approaches in (2, 5) and not aim < high:
            # The refit out there may have lost its way from afar. Try it from this near.
            return high
        one_sign = low > 0 or high < 0
        return copysign(sqrt(abs(low)) * sqrt(abs(high)), low) if one_sign else (low + high) / 2

    @property
    def _may_end_at_zero(self) -> bool:
        """Whether its first stride across zero found no curve, and it has yet to look nearer."""
        is_next_to_zero = -1e-12 * self.size < self.inner.at < 0 < self.outer.at < inf
        return is_next_to_zero and isinf(self.outer.tau) and self.past_zero is None

    def is_near_critical(self, tau: float) -> bool:
        return abs(tau - self.critical) < 0.2 * self.critical

    @property
    def is_nearly_there(self) -> bool:
        """A short step along a straight profile is safe from the nearest points alone."""
        return self.straight and self.is_near_critical(self.latest.tau)

    @property
    def ahead(self) -> Point:
        """The other end of the line from `inner` that a refit may start on."""
        return self.outer if isfinite(self.outer.at + self.outer.tau) else self.behind

    def _has_no_end(self, at: float, tau: float) -> bool:
        """Judge a new point against the inner one, before it takes that one's place."""
        (low, low_tau, _), behind, critical = self.inner, self.behind, self.critical
        gone, gained, inside = (at - self.origin.at) / self.yardstick, tau - low_tau, tau < critical
        expected = _over((low_tau - behind.tau) * (at - low), low - behind.at)
        self.straight = abs(gained - expected) < 0.3 * gained
        if not inside:
            # On a profile that has levelled off, a sudden jump is only the arithmetic giving out.
            broke, self.level = self.level > 0 and gone > FAR_OUT, 0
            return broke
        # Only the way out can level off: the way in from a runaway is flat for a long time too.
        out = at > 0 and gone > 0.9 and not self.straight
        flat = out and isinf(self.outer.at) and gained < LEVEL_RISE * (critical - tau)
        self.level = self.level + 1 if flat and gained <= 1.2 * self.rose + 1e-3 else 0
        pace = _over(gained, log(at / low)) if 0 < low < at else nan
        self.rose, self.pace, self.is_slowing = (
            abs(gained),
            pace,
            pace < self.pace / 2 or gained < 1e-3,
        )
        ran_away = self.is_unscaled and out and gone > 3 and tau < 0.3 * critical
        return ran_away or (self.level >= 2 and gone > FAR_OUT) or gone > _VAST

    def _limit_at_a_jump(self, tolerance: float) -> float | None:
        low, (high, high_tau, _) = self.inner.at, self.outer
        width = min(tolerance, 0.02) / 200 * min(abs(low), max(low - self.origin.at, self.reach))
        tiny = 1e-12 * self.size
        at_zero = -tiny < low < 0 <= high and (high < tiny or (isfinite(high) and isinf(high_tau)))
        at_zero |= abs(low) < tiny and isinf(high_tau) and 0 < high < 1e-6 * self.size
        at_zero &= not self._may_end_at_zero and (self.past_zero is None or low < self.past_zero)
        if not (at_zero or high - low <= width):
            return None
        tried = abs(_over(high, self.retried) - 1) <= 0.01
        if isfinite(high_tau) and not (at_zero or tried):
            # The solver may merely have lost its way out there: try again from this near.
            self.retried, self.outer = high, self.outer._replace(at=inf)
            return None
        # A jump is the edge of the curve's domain, unless a coefficient has left that of numbers.
        return self.bound if self._has_outrun_arithmetic and not at_zero else low

    @property
    def _has_outrun_arithmetic(self) -> bool:
        low, high_tau = self.inner.at, self.outer.tau
        now, first = np.abs(self.inner.theta), np.abs(self.origin.theta)
        # A step's place is stopped by the next value of x, however steep the step has become.
        is_near = isfinite(high_tau) and low - self.origin.at < self.size / 2
        spent = ((now > _VAST) | ((now > 1e8 * first) & (first > 0))) & ~(is_near & (first < 1e8))
        spent |= (now > 0) & (now < first / _VAST) & (low > 0)
        return bool(spent.any())

    @property
    def _next_to_bound(self) -> float:
        """An estimate that has run away says nothing of the scale on which its profile turns up."""
        share = 1e-40 if self.is_unscaled else 1e-7
        return max(share * (self.bound - self.origin.at), 1e-13 * abs(self.bound))

    def visit(self, point: Point, tolerance: float) -> None:
        """Take in a refit. This sets `limit` if the search is over."""
        endless = self._has_no_end(point.at, point.tau) and isinf(self.bound)
        self.last, self.latest = self.latest, point
        if point.tau < self.critical:
            self.behind, self.inner, self.approaches = self.inner, point, self.approaches + 1
            self.outer = self.outer if point.at < self.outer.at else self.outer._replace(at=inf)
        else:
            self.approaches = self.approaches + 1 if point.at == self.outer.at else 0
            self.outer = point
        low, high, bound = self.inner.at, self.outer.at, self.bound
        if endless:
            self.limit = inf
        elif self._is_pinned_down(tolerance):
            self.limit = aim if low <= (aim := self._aim()) <= high else point.at
        elif isfinite(bound) and bound - low <= self._next_to_bound:
            self.limit = bound
        else:
            self.limit = self._limit_at_a_jump(tolerance)

    @property
    def just_past_limit(self) -> float | None:
        """Where a better optimum would reopen the search, if it may be reopened."""
        if self.limit is None or not self.limit < self.bound or self.restarts >= _MOST_RESTARTS:
            return None
        if self.limit - self.reopened < 1e-3 * min(self.reach, self.size):
            return None
        return self.limit + 1e-6 * (self.limit - self.origin.at)

    def reopen(self, point: Point) -> None:
        self.inner = self.latest = point
        self.behind = self.last = Point(self.origin.at, 0.0, point.theta)
        self.outer, self.limit, self.straight = self.outer._replace(at=inf), None, False
        self.restarts, self.reopened = self.restarts + 1, point.at

    @property
    def is_at_a_jump(self) -> bool:
        """Whether tau passes the critical value within a hair's breadth of the inner point."""
        gap = self.outer.at - self.inner.at
        return isfinite(self.outer.tau) and gap < _HAIR * abs(self.inner.at)

    @property
    def end(self) -> Point:
        """The last point at which the curve is defined."""
        return self.latest if isfinite(self.latest.tau) else self.inner

    @property
    def result(self) -> float:
        if self.limit is not None:
            return self.limit
        is_bracketed = isfinite(self.outer.at) and not self._has_outrun_arithmetic
        return self.inner.at if is_bracketed else self.bound

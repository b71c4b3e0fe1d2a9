"""The thresholds that decide a flag or a verdict, each with its reason.

A number that only steers a solver or a search, and cannot change a verdict, stays beside its use.
"""

# All flags.

#: Flags judge a fit at the level that its intervals have by default.
LEVEL = 0.95

# not_converged.

#: A share of the sum of squares that further steps may still promise. No printed digit moves.
NEGLIGIBLE_GAIN = 1e-7
#: A coefficient beyond 1e280, or below its reciprocal, was stopped by the range of doubles.
LARGEST_DECADE = 280
#: Where other rounding errors move the sum of squares by this share, the fit has used them.
ROUNDING_SHARE = 1e-5

# search_unsettled.

#: In standard errors of the correlation between neighbouring residuals. Noise passes the first once
#: in 160 fits, which only costs a longer search, and the second once in 30,000.
SOME_PATTERN, STRONG_PATTERN = 2.5, 4.0
#: Two attempts ended alike if they differ by this share of the sum of squares, and of its fall from
#: a constant's. Optima so near to each other leave the same pattern.
SAME_OPTIMUM = 3e-3
#: The same for a curve with no sum and no wave. It has few optima, but one that does not suit the
#: data often runs off along a valley, and its attempts stop at different depths.
SAME_VALLEY = 0.05
#: An optimum that this many separate attempts have reached is no lucky find.
SETTLING_ATTEMPTS = 2

# rival_optimum.

#: In dispersions: another optimum that fits worse by more than this is not looked at again.
CLOSE_RIVAL = 200
#: In standard errors. Nearer optima, as beside a corner, only stretch the profile's interval.
DISTANT_RIVAL = 10
#: In dispersions: the squared distance between two curves that are not one under other labels.
OTHER_CURVE = 0.1

# not_identifiable.

#: Singular values of the column-scaled Jacobian below this, a thousand bits, are rounding error.
RANK_TOLERANCE = 3e-13
#: Where x is far from zero, a real column can be fainter: that of x**2 over an hour of Unix time is
#: 8e-14. A sum of constant columns, which is the worst case, leaves 9e-15.
FAR_RANK_TOLERANCE = 2e-14
#: The same for the eigenvalues of a scaled Gram matrix, which a blocked fit has in its place.
GRAM_RANK_TOLERANCE = 1e-13
#: A coefficient is named if it has more than this part in a null vector; less is rounding.
NULL_LOADING = 1e-5
#: A function of confounded coefficients is estimable if a move that no row feels changes it by
#: less than this share of what an ordinary move does.
ESTIMABLE_DRIFT = 1e-4

# unbounded.

#: The gain over a constant, in dispersions, beyond which no simpler curve is within reach of a
#: profile. A fainter curve is always profiled.
STRONG_SIGNAL = 800
#: A profile is not followed if the criterion rises as Wald assumes, to within this in its
#: logarithm: a factor of 2.
QUADRATIC_WITHIN = 0.7
#: Of tau in a rough profile. It only has to show that a limit exists, and not where it is.
SCREEN_TOLERANCE = 0.2
#: In a batch of smooth curves, one with a `STRONG_SIGNAL` whose profile limits all lie within this
#: many times Wald's is not searched for a further optimum.
NEAR_WALD = 3
#: On a long table, a coefficient that is known this well is not worth a pass over all the rows.
SHARP_RELATIVE_SE = 0.02
#: Rate equations whose every coefficient is known this well are not worth profiling. A profile
#: levels off only where a rate can change severalfold, ten standard errors away.
SHARP_SYSTEM = 0.1
#: A profile has levelled off when a fivefold stride gains less than this share of the tau that is
#: still missing, twice running, and it is `FAR_OUT` times the estimate from it.
LEVEL_RISE = 0.01
FAR_OUT = 30
#: In dispersions: a profile whose height moves this much with rounding has shown no limit.
ROUNDING_IN_PROFILE = 0.05
#: The user's optimum is kept beside a better one if its limits exist at this low level. One peak
#: of two leaves the other in its residuals, so 95% would be too hard a test.
SOUND_LEVEL = 0.2
#: A standard error this many times its estimate only says where the solver stopped.
ABSURD_SE = 1e6
#: Fitted probabilities this near to every observed 0 and 1 are complete separation.
SEPARATED_WITHIN = 1e-3

# no_response.

#: A parameter is defined on a flat curve if its standard error there is within this factor of the
#: one at the estimate. Where it is undefined, the factor grows without end.
FLAT_SE_RATIO = 2

# degenerate.

#: Beside a zero of its divisor, a true pole is this many times the curve at any row; sin(x)/x is
#: not.
POLE_HEIGHT = 20
#: A peak has three parameters. It is a spike if at most two values of x reach the first share of
#: its height, and at most one the second.
SPIKE_FOOT, SPIKE_SHOULDER = 0.1, 0.5
#: A curve with a pole is believed if it divides the best regular sum of squares by this.
TRUE_POLE_GAIN = 100

# at_bound.

#: A coefficient that pushes against a limit is on it from this near: as a share of the bound, or
#: in standard errors for a condition such as t1 < t2. The gap would not show in print.
BOUND_GAP = 1e-3
#: A coefficient is held by the edge of a family's range if the rows there give this share of its
#: information.
EDGE_SHARE = 0.999
#: A random effect's SD, as a share of one unit's own error. Below it the likelihood is that of
#: zero.
VANISHED_EFFECT = 1e-2
#: A robust scale this far below the largest residual means that most points lie on the curve.
COLLAPSED_SCALE = 1e-4
#: Of a row's SD relative to sigma. Its square, e**400, is still a double.
WIDEST_LOG_SD = 200.0
#: Of one group's SD over another's: 160,000 to 1 means that one group was fitted exactly.
WIDEST_LOG_RATIO = 12.0
#: Of atanh(rho). Here 1 - rho is 3e-8, and whitening has half its digits left.
FREEST_CORRELATION = 9.0
#: Of a negative binomial's size. At 66 million it is a Poisson for any counts that occur.
LARGEST_LOG_SIZE = 18.0

# start_overruled and better_fit_exists.

#: Optima whose log-likelihoods differ by less than this are the same in every printed digit.
SAME_LOGLIK = 1e-3
#: In typical steps between neighbours. A robust fit is also started without points so far out.
GROSS_OUTLIER = 10

# The advice of a flag.

#: In standard errors of a rank correlation: the data are then said to rise or to fall.
CLEAR_TREND = 3
#: An x this many times its own range from zero costs a cubic eight of its digits.
FAR_FROM_ZERO = 20

# The checks of the residuals. Each test has its own P; these say when it can be made.

#: Of neighbours. With fewer, no run or correlation can be significant.
FEWEST_PAIRS = 5
#: With fewer rows, a test of normality cannot see what fitting does to the tails of the residuals.
MANY_ROWS = 50
#: Rows a level, on average, for a column to be taken as the unit of repeated measures.
FEWEST_IN_SERIES = 3
#: Cochran's rule: chi-squared holds if at most a fifth of the expected counts are below 5.
SMALL_COUNT, SMALL_COUNT_SHARE = 5, 0.2
#: A shape counts in the test of lack of fit if this share of it is beyond the model's own.
NEW_SHAPE = 1e-3
#: Where x is this correlated with the fitted value, testing both would only cost power.
REDUNDANT_TREND = 0.7
#: In scales. A robust fit's residuals are cut here for its other checks, which spares 99% of
#: normal ones.
ROBUST_CLIP = 2.5
#: In scales: Huber's weight is below a half, and 3 normal errors in 1,000 reach it.
ROBUST_OUTLIER = 3
#: Cook's distance at which one row moves the estimates to the edge of their 50% region.
INFLUENTIAL = 1
#: A row stands alone at this multiple of the mean leverage, kept within a range: below a half,
#: other rows still decide most of its fitted value.
LEVERAGE_MULTIPLE, LEVERAGE_RANGE = 3, (0.5, 0.95)
#: Above this leverage a row decides its own fitted value, and its residual says nothing.
FULL_LEVERAGE = 1 - 1e-8
#: Residuals below this share of the response are rounding error, and are not checked.
EXACT_FIT = 1e-11
#: With fewer degrees of freedom the checks have little power, and the verdict says so.
FEW_RESIDUAL_DF = 10

# Whether one model contains another.

#: The larger model must draw the smaller one's curve to this share, far below any noise.
SAME_CURVE = 1e-9
#: If that inflates a variance this much, it does so only in a limit, where the test is
#: approximate.
COLLINEAR = 1e11

# Intervals.

#: Spare rows in the smallest stratum of a variance function, or under a negative binomial, and
#: independent units under a correlation. From here on the errors' parameters are taken as known,
#: as R does. In the calibration benchmark, that keeps the coverage of 95% intervals above 93%.
ENOUGH_ROWS, ENOUGH_UNITS = 50, 100
#: Where doubt about the errors widens Wald's limits by more than this, a profile may level off
#: however linear the curve is. So it is followed to its end.
STRETCHED_LIMITS = 3.0
#: In standard errors. A smaller bias costs a 95% interval under one point of its coverage, so the
#: limits stay centred on the estimates.
HARMLESS_BIAS = 0.25
#: In SDs. A group's curve that bends more within one standard error is barely determined, as an
#: inactive compound's is. Box's formula fails there, so it adds nothing to the shared bias.
MOST_BEND = 1.0
#: The own coefficients of fewer groups bias the shared ones by little, and are not corrected for.
FEWEST_BIASING_GROUPS = 8
#: In robust SDs. A residual counts for no more in a prediction band: it is where the bisquare
#: gives up on a point, so heavy tails widen the band and one blunder does not swamp it.
WIDEST_NEW_ERROR = 4.685

# Standard curves.

#: In percent of its known amount. A standard that reads back beyond this is poor, as immunoassays
#: are usually judged.
GOOD_RECOVERY = (80.0, 120.0)
#: The P value at which a sample's wells disagree. A plate of 40 sound samples then has such a note
#: about one time in 25.
WELLS_DISAGREE = 0.001

# Counting peaks.

#: Schwarz's charge of log(n) for a parameter is too small in a short table, where a peak has many
#: places to try. Charged as for this many rows, noise shows a peak in under 5% of tables.
FEWEST_ROWS_CHARGED = 500
#: Two peaks whose centres are closer than this share of the narrower's width at half height are
#: more often one peak of another shape.
STACKED_PEAKS = 0.25
#: The deviance by which a scatter that changes with the curve's height must beat a constant one for
#: peaks to be counted under it: chi-squared on 3 df at 99.9%, doubled as the differences overlap.
UNEVEN_SCATTER = 32

# Groups that are fitted in a batch.

#: A curve that leaves under this share of the variation leaves no room for a different one.
PLAIN_SHARE_LEFT = 0.3
#: In standard errors of the correlation of neighbours, for few rows and for many.
#: The first is where a search goes on. Noise passes the second once in 2,000 curves.
PLAIN_LIKENESS = (1.5, 3.3)
#: Above this P value, a better optimum of noise would not make a curve beat a flat line.
SURELY_FLAT = 0.2

# The location of each group's curve, such as its EC50.

#: A limit this many times beyond the last dose bounds nothing that anyone could use.
OPEN_LIMIT = 1000
#: As shares of the effect that the responding curves show. A flat curve nearer than the first to
#: their baseline is inactive, and one past the second has had its effect. Between, it is unclear.
FLAT_BEFORE_RISE, FLAT_AFTER_RISE = 0.35, 0.65
#: In SDs, of its own mean and of the baselines together. Noise goes so far once in 2,000 curves.
CLEAR_DEPARTURE = 3.5
#: Where the model sets the baseline, a share of the effect that no drift of the blanks explains.
SLIGHT_EFFECT = 0.1
#: With fewer rows for each coefficient, maximum likelihood's variances are over 5% too small.
ROWS_PER_COEFFICIENT = 20
#: With more, the bias that they give a variance function can come near its standard error.
MANY_COEFFICIENTS = 24

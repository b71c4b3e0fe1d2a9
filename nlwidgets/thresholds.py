"""The thresholds that decide a flag or a verdict, each with its reason.

A number that only steers a solver or a search, and cannot change a verdict, stays beside its use.
"""

# at_bound, for the parameters of an error model.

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

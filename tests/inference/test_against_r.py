"""Simulated data that the reference answers do not hold, against R run there and then."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nlwidgets as nl
from tests.inference.zoo import counts

pytestmark = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs Rscript, with nlme")
LIMITS = ["lower", "upper"]


@pytest.fixture
def r(tmp_path):
    """Runs code on the data `d`, and returns the numbers of each `say(...)`."""

    def run(data, code):
        data.to_csv(tmp_path / "d.csv", index=False)
        start = "d <- read.csv('d.csv', stringsAsFactors=TRUE)\n"
        start += "say <- function(x) cat(format(as.numeric(x), digits=15), '\\n')\n"
        (tmp_path / "run.R").write_text(start + code)
        done = subprocess.run(["Rscript", "run.R"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [np.array(line.split(), dtype=float) for line in done.stdout.splitlines()]

    return run


def plots():
    rng, plot, x = (
        np.random.default_rng(5),
        np.repeat(np.arange(12), 8),
        np.tile(np.arange(1.0, 9), 12),
    )
    y = (rng.normal(10, 1, 12)[plot] + plot % 2) * x / (2 + x) * rng.normal(1, 0.04, len(x))
    return pd.DataFrame(
        {"x": x, "y": y, "plot": [f"p{p:02}" for p in plot], "g": np.array(["a", "b"])[plot % 2]}
    )


def test_a_poisson_fit_against_glm(r):
    fit = nl.fit("y ~ exp(a + b*x)", data := counts(7), family="poisson")
    leverage, standardised, cook, band, rise, lrt = r(
        data,
        f"""m <- glm(y ~ x, poisson, d, control=list(epsilon=1e-13))
        say(hatvalues(m)); say(rstandard(m, type='pearson')); say(cooks.distance(m))
        p <- predict(m, data.frame(x=c(-3, 4)), se.fit=TRUE)
        say(exp(p$fit + outer(p$se.fit, qnorm(c(.025, .975)))))
        held <- function(b) deviance(glm(y ~ offset(b*x), poisson, d)) - deviance(m)
        say(sapply(c{tuple(fit.conf_int().loc["b"])}, held))
        say(anova(m)$Deviance[2])""",
    )
    assert_allclose(
        fit.augment()[["leverage", "standardised", "cooks_distance"]].T,
        [leverage, standardised, cook],
        rtol=1e-4,
    )
    assert_allclose(fit.predict([-3, 4])[LIMITS].to_numpy().T.ravel(), band, rtol=1e-6)
    assert_allclose(rise, 1.959964**2, rtol=1e-5)
    assert_allclose(
        [nl.compare(fit.update("y ~ mu"), fit).lrt.iloc[1], fit.anova().deviance.iloc[0]], lrt[0]
    )


def test_unbalanced_anova_and_ancova_against_lm(r):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(
        {"a": rng.choice(list("pqr"), 70), "b": rng.choice(list("uvwx"), 70), "x": rng.random(70)}
    )
    data["y"] = data.x + (data.a == "q") + rng.normal(0, 1, 70)
    f, ss, tukey, spread = r(
        data,
        """m <- lm(y ~ a*b + x, d, contrasts=list(a=contr.sum, b=contr.sum))
        t <- drop1(m, ~ a + b + a:b, test='F'); say(t$`F value`[-1]); say(t$`Sum of Sq`[-1])
        say(TukeyHSD(aov(y ~ b, d))$b)
        line <- lm(y ~ x, d); say(anova(lm(abs(rstandard(line)) ~ d$x))$`F value`[1])""",
    )
    table = nl.fit("y ~ mu + s*x", data, by={"mu": "a*b"}).anova()
    assert_allclose(table[["f", "ss"]].iloc[:3].T, [f, ss], rtol=1e-7)
    found = nl.fit("y ~ mu", data, by="b").contrasts("mu")
    assert_allclose(
        [-found.estimate, -found.upper, -found.lower, found.p], tukey.reshape(4, -1), atol=1e-4
    )
    checks = nl.fit("y ~ c + s*x", data).diagnostics().table
    assert_allclose(checks.statistic["constant_variance"], spread[0])


def test_normalised_residuals_and_a_wald_test_against_gnls(r):
    residuals, f = r(
        data := plots(),
        """m <- nlme::gnls(y ~ V*x/(K + x), d, params=list(V ~ g, K ~ 1), start=c(10, 1, 2),
            weights=nlme::varPower(form=~x), correlation=nlme::corAR1(form=~1|plot),
            control=list(nlsTol=1e-4))
        say(residuals(m, type='normalized')); say(summary(m)$tTable[2, 3]^2)""",
    )
    errors = {"variance": nl.Power(of="x"), "correlation": nl.AR1(within="plot")}
    fit = nl.fit("y ~ V*x/(K + x)", data, by={"V": "g"}, **errors)
    rows = fit.augment()
    assert_allclose(rows.standardised * np.sqrt(1 - rows.leverage), residuals, atol=2e-3)
    assert_allclose(fit.contrasts("V").statistic ** 2, f[0], rtol=2e-3)


def test_predictions_and_a_wald_test_against_nlme(r):
    population, units, t = r(
        data := plots(),
        """library(nlme)
        m <- nlme(y ~ V*x/(K + x), d, fixed=list(V ~ g, K ~ 1), random=V ~ 1|plot,
            start=c(10, 1, 2))
        say(fitted(m, level=0)); say(fitted(m, level=1)); say(summary(m)$tTable[2, 4])""",
    )
    fit = nl.fit("y ~ V*x/(K + x)", data, by={"V": "g"}, random=nl.Random("V", by="plot"))
    assert_allclose(fit.predict(data, per_unit=False).fit, population, rtol=1e-4)
    assert_allclose(fit.predict(data).fit, units, rtol=1e-4)
    assert_allclose(-fit.contrasts("V").statistic, t, rtol=1e-2)

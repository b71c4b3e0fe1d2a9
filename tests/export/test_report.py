"""The HTML report and its methods paragraph."""

from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import nlwidgets as nl
from tests.export.runners import (
    AWKWARD,
    assert_same,
    assert_tidy,
    awkward_fit,
    fitted_on,
    notebook,
    run,
    run_fits,
)

RATES, SOYBEAN = nl.datasets.load("puromycin"), nl.datasets.load("soybean").iloc[:160]
MENTEN = "rate ~ Vm*conc/(K + conc)"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = [], [], []
        self.feed(html)
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def code(self):
        (code,) = (text for text in self.texts if "nl.fit(" in text)
        return code

    @property
    def figures(self):
        return [ElementTree.fromstring(b64decode(s.partition(",")[2])) for s in self.sources]


def test_the_page_holds_everything_and_its_code_repeats_the_fit(tmp_path):
    fit = nl.fit(MENTEN, RATES, by={"Vm": "state"}, bounds={"K": (0.07, None)})
    settings = dict(matplotlib.rcParams)
    html = fit.report(tmp_path / "r.html", rivals=[nl.fit("rate ~ power(conc)", RATES)], title="Km")
    assert (tmp_path / "r.html").read_text(encoding="utf-8") == html
    assert dict(matplotlib.rcParams) == settings
    assert len(repr(html)) < 40
    page = Page(html)
    assert [source[:18] for source in page.sources] == ["data:image/svg+xml"] * 2
    assert (page.tags.count("math"), page.tags.count("table")) == (1, 3)
    assert page.text.index("at_bound") < page.text.index("Estimates")
    for text in ("Vm[treated]", f"{fit.params['Vm[treated]']:.0f}", "ΔAICc", "ranked 1 of 2"):
        assert text in page.text
    assert_same(run_fits(page.code, your_data=RATES).fit, fit)


def test_awkward_names_stay_text(recwarn):
    fit, _ = awkward_fit('<script>alert(1)</script> $a^2$ `b` "c"\n土壤')
    page = Page(fit.report(rivals=[fit.update(by=None, name="</td><img src=x>")]))
    assert "script" not in page.tags and page.tags.count("img") == 2
    assert "</td><img src=x>" in page.text
    labels = "".join(page.figures[0].itertext())
    assert '<script>alert(1)</script> $a^2$ `b` "c" 土壤 x' in labels
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
    assert all(text.split()[0] in awkward_fit(text)[0].methods() for text in AWKWARD[3:])


def test_values_are_listed_only_when_asked_for():
    rates = RATES.assign(rate=RATES.rate + 0.123, conc=RATES.conc + 0.000457)
    rates.loc[3, "rate"] = 1234.567
    written = rates.assign(rate=[f"{value:,.3f}" for value in rates.rate])
    fit = nl.fit(MENTEN, written)
    rivals = [nl.fit("rate ~ power(conc)", written.assign(note="another table"))]
    values = [f"{value:.10g}" for value in (*rates.rate, *rates.conc)]
    page = Page(fit.report(rivals=rivals))
    text = page.text + " ".join(words for figure in page.figures for words in figure.itertext())
    assert [value for value in values if value in text] == []
    assert "`your_data` is a placeholder" in page.code and "`your_data_2` is a" in page.code
    page = Page(fit.report(rivals=rivals, embed_data=True))
    assert all(value in page.code for value in values) and "placeholder" not in page.code
    assert_same(run_fits(page.code).fit, fit)


def test_a_note_that_quotes_a_value_goes_with_the_data():
    fit = nl.fit(
        "y ~ a + b*x", {"x": ["1", "2", "3", "4"], "y": ["310.5", "620.25", "905", "1,234"]}
    )
    assert "`1,234` was read as 1234" in fit.summary()
    assert "1,234" not in fit.report() and "1,234" in fit.report(embed_data=True)


@pytest.mark.parametrize("copies", [1, 100])
def test_the_cell_names_the_variable_that_was_fitted(copies, tmp_path):
    data = RATES.loc[RATES.index.repeat(copies)]
    fit = fitted_on(nl.fit(MENTEN, data), "rates")
    with notebook(rates=data):
        named = Page(fit.report()).code
    with notebook(rates=data[1:], df=data):
        unnamed = Page(fit.report()).code
    assert f'"{MENTEN}", rates)' in named and "placeholder" not in named
    assert f'"{MENTEN}", your_data)' in unnamed and "placeholder" in unnamed
    assert_same(run_fits(named, rates=data).fit, fit)
    assert_tidy([named, unnamed], tmp_path, known=["rates", "your_data"])


def test_parameters_are_counted_alike_everywhere():
    fit = nl.fit("rate ~ michaelis_menten(conc)", RATES, variance=nl.Power())
    plain = nl.fit("rate ~ linear(conc)", RATES, name="plain")
    table = nl.compare(fit, plain)
    assert list(table)[1:3] == ["parameters", "k"]
    assert table[["parameters", "k"]].to_numpy().tolist() == [[3, 4], [2, 3]]
    texts = Page(fit.report(rivals=[plain])).texts
    assert texts[texts.index("plain") + 1] == "2"
    found = nl.suggest(RATES, "conc", "rate", models="michaelis_menten", variance=nl.Power())
    assert found["parameters"].tolist() == [3]


def test_the_level_reaches_the_table_the_band_the_methods_and_the_cell():
    fit = nl.fit(MENTEN, RATES)
    page = Page(fit.report(level=0.9))
    assert f"{fit.conf_int(0.9).loc['Vm', 'lower']:.1f}" in page.text
    assert "Limits are 90%" in page.text and "Intervals are 90%" in page.text
    assert "95%" not in page.text and "90%" in "".join(page.figures[0].itertext())
    assert "fit.summary(level=0.9)" in page.code and "fit.plot(level=0.9)" in page.code
    assert str(fit.summary(0.9)) in run(fit.to_code(level=0.9)).printed
    assert "level" not in fit.to_code()
    for write in (fit.report, fit.to_code, fit.methods):
        with pytest.raises(nl.InputError, match="between 0 and 1"):
            write(level=90)


def test_a_notice_leads_the_page_as_text():
    notice = "The settings have changed <script>since</script> this fit."
    page = Page(nl.fit(MENTEN, RATES, bounds={"Vm": (0, 150)}).report(notice=notice))
    assert page.text.index(notice) < page.text.index("at_bound") and "script" not in page.tags


def test_every_coefficient_is_listed():
    groups = np.repeat(np.arange(70), 3)
    data = {"g": groups, "y": groups + np.random.default_rng(0).normal(size=210)}
    assert "level[69]" in Page(nl.fit("y ~ level", data, by="g").report()).text


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        (
            {},
            ["23 observations by least squares", "multi-start", "profile", "independent"],
            "exclu",
        ),
        ({"exclude": [1, 2]}, ["21 observations", "excluded 2 other rows"], "Missing"),
        ({"start": {"K": 1}, "search": False}, ["no search for other optima"], "multi-start"),
        ({"by": {"Vm": "state"}}, ["Vm by state", "shared `K`"], "fixed"),
        ({"fixed": {"K": 0.05}}, ["held fixed: K = 0.05"], "Starting"),
        (
            {"bounds": {"Vm": (None, 150)}},
            ["`Vm` to at most 150", "in doubt", "at bound"],
            "least 0",
        ),
        ({"sd": "sqrt(rate)", "known_sd": True}, ["`sqrt(rate)` were taken as known."], "factor"),
        ({"weights": "1/conc"}, ["weighted least squares", "weighted by `1/conc`"], "Errors were"),
        (
            {"variance": nl.Power(by="state")},
            ["pseudo-likelihood", "power of the fitted"],
            "Errors",
        ),
        ({"family": "poisson", "quasi": True}, ["Poisson", "Pearson dispersion"], "Errors were"),
        ({"loss": "huber"}, ["Huber", "1.345", "Wald"], "and normal"),
    ],
)
def test_methods_say_what_was_done(options, said, unsaid):
    text = nl.fit(MENTEN, RATES, **options).methods()
    assert [words for words in said if words not in text] == []
    assert unsaid not in text


def test_methods_for_repeated_measures_failed_checks_and_a_losing_model():
    plain = nl.fit("weight ~ logistic(Time)", SOYBEAN)
    serial = plain.update(correlation=nl.AR1("Plot"), variance=nl.Power())
    assert "within each `Plot` were first-order autoregressive along `Time`" in serial.methods()
    assert "random effects on `ymax`" in plain.update(random=nl.Random("ymax", "Plot")).methods()
    text = plain.methods(rivals=[serial])
    assert f"ranked 2 of 2, {plain.aicc - serial.aicc:.0f} behind" in text
    assert "constant variance" in text.partition("these failed:")[2]


def test_a_path_that_cannot_be_written(tmp_path):
    with pytest.raises(nl.InputError, match="cannot be saved"):
        nl.fit(MENTEN, RATES).report(tmp_path / "absent" / "report.html")
    with pytest.raises(nl.InputError, match="cannot be saved"):
        nl.fit(MENTEN, RATES).report("a\0b.html")


def test_methods_say_why_a_model_was_not_ranked():
    fit, line = nl.fit(MENTEN, RATES), nl.fit("rate ~ linear(conc)", RATES)
    assert "has no likelihood" in fit.update(loss="huber").methods([line])
    stopped = nl.Fit(replace(fit.solution, converged=False))
    assert "not ranked, as it reached no sound optimum" in stopped.methods([line])


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_figures_save(suffix, start, tmp_path):
    nl.fit(MENTEN, RATES).plot().savefig(path := tmp_path / f"curve.{suffix}")
    assert path.read_bytes().startswith(start)

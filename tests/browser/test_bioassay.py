"""From counts of the dead to an LD50, and to the interval for a new batch."""

from playwright.sync_api import expect


def test_the_remedies_lead_to_the_ld50_and_the_band_asks_for_the_trials(show):
    fitter = show(
        'moths, x="dose", y="dead", model="log_logistic4", family=nl.Binomial("n"), by="sex"',
        'moths = nl.datasets.load("budworm"); moths.loc[3, "n"] = 21',
    )
    fitter.press("Fit")
    fitter.press("Fix d at 0")
    fitter.tab("Predict")
    fitter.type("At x", "8")
    fitter.choose("Interval", "for a new observation")
    expect(fitter.root).to_contain_text("give the new observation's n")
    fitter.type("New n, for the table", "50")
    expect(fitter.root).to_contain_text("95% prediction band for n = 50")
    expect(fitter.control("New n, for the band")).to_have_value("50")

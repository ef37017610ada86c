"""Which method, which background: a model that reads only the true causes, under two methods."""

import numpy as np
import pandas as pd

import shapframe as sf

applicants = sf.make_credit(6_000, seed=0)
train, test = applicants.iloc[:5_000], applicants.iloc[5_000:]
model = train.xai.fit("repaid", features=sf.LEGIT)
declined = test[model.proba(test) < 0.5]

both = ["interventional", "conditional"]
phi = declined.xai.explain(model, background=train, features=sf.FORM, method=both, tol=0.02)
importance = phi.xai.importance()
shares = importance / importance.sum()
print("Each field's share of the attributions. The model never reads the last four of the form.")
print(shares.map("{:.1%}".format), end="\n\n")

changed = phi.xai.compare()["top_reason_differs"].item()
print(f"The method changes the top denial reason for {changed:.0%} of {len(declined)} declined.")

near_cutoff = train[model.proba(train).between(0.5, 0.55)]
groups = {"all": "interventional", "near": sf.Method("interventional", background=near_cutoff)}
moved = declined.xai.explain(model, method=groups).xai.compare()["top_reason_differs"].item()
print(f"A background of applicants near the cutoff changes it for {moved:.0%}.\n")


def odd_savings(frame: pd.DataFrame) -> pd.Series:
    """How far savings lie from what the income suggests, in the data's standard deviations."""
    usual = np.log(train.savings / train.income)
    return (np.log(frame.savings / frame.income) - usual.mean()).abs() / usual.std()


poorest = test.nsmallest(100, "income")
hybrids = poorest.assign(savings=train.savings[:100].to_numpy())
far = {"real": odd_savings(poorest) > 3, "hybrid": odd_savings(hybrids) > 3}
print("The poorest applicants, with their own savings and with a random reference's:")
print(f"{far['real'].mean():.0%} and {far['hybrid'].mean():.0%} lie over 3 deviations out.\n")

options = {"background": train[sf.LEGIT][:500]}
fitted, true = (test[:200].xai.explain(f, **options) for f in (model, sf.true_logit))
agreement = fitted.xai.to_frame().corrwith(true.xai.to_frame())
print("The fitted model's attributions against those of the true logit:")
table = {"fitted": fitted.xai.importance(), "true": true.xai.importance(), "correlation": agreement}
print(pd.DataFrame(table).round(2))

"""A column that knows the answer: found by its attributions, and useless at deployment."""

import pandas as pd

import shapframe as sf

history = sf.make_credit(20_000, seed=0)
train, test = history.iloc[:15_000], history.iloc[15_000:]
deployed = sf.make_credit(5_000, seed=1, deployment=True)

leaky = train.xai.fit("repaid", features=[*sf.FORM, "officer_flag"])
phi = test.xai.explain(leaky)
importance = phi.xai.importance()
print("One column outweighs every real cause", importance.head(4).round(2).to_string(), sep="\n")

flag = phi.xai.delta_probability().xai.effect("officer_flag")
print("\nIts effect on the chance of repaying")
print(flag[["count", "mean"]].to_string(float_format="{:+.1%}".format))

honest = train.xai.fit("repaid", features=sf.FORM)
scores = pd.DataFrame(
    {
        (when, name): {
            **rows.xai.evaluate(model, "repaid"),
            "approved": (rows.xai.predict(model) >= 0.5).mean(),
        }
        for when, rows in {"held out": test, "deployed": deployed}.items()
        for name, model in {"leaky": leaky, "honest": honest}.items()
    }
).T
print("\nNobody has flagged a new applicant yet, so the leaky model approves nearly all")
print(scores.round(3).to_string())

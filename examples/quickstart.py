"""From the credit world to probability effects."""

import shapframe as sf

applicants = sf.make_credit(20_000, seed=0)
train, test = applicants.iloc[:15_000], applicants.iloc[15_000:]

model = train.xai.fit("repaid", features=sf.FORM)
print("Held-out scores", test.xai.evaluate(model, "repaid").round(3).to_string(), sep="\n")

phi = test.xai.explain(model)
print("\nMean |Shapley value|, in log-odds", phi.xai.importance().round(3).to_string(), sep="\n")

effects = phi.xai.delta_probability().xai.to_frame()
print("\nWhat each field does to the first applicants' chance of repaying")
print(effects.head().T.to_string(float_format="{:+.1%}".format))

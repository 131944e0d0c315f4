"""A signature in DSPy, whose output fields become questions. pip install dspy"""

import os
from typing import Literal

import dspy


class Route(dspy.Signature):
    """Route a customer's message."""

    message: str = dspy.InputField()
    team: Literal["shipping", "billing"] = dspy.OutputField(desc="Which team should take the message?")


lm = dspy.LM(
    "typesafe:large",
    api_base=os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171"),
    api_key=os.environ.get("SCHEMA_HEAD_API_KEY", "any"),
    cache=False,
)
dspy.configure(lm=lm)
print(dspy.Predict(Route)(message="I was charged twice for one order.").team)

"""DeepEval's faithfulness metric. pip install deepeval typesafe-sdk sentencex"""

import os

from deepeval.metrics import FaithfulnessMetric
from deepeval.models import TypeSafeModel
from deepeval.test_case import LLMTestCase
from sentencex import segment

model = TypeSafeModel(
    model="large",
    base_url=os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171"),
    api_key=os.environ.get("SCHEMA_HEAD_API_KEY", "any"),
    timeout=120,
)
metric = FaithfulnessMetric(system_one_model=model, eval_mode="system_one", async_mode=False)


def is_faithful(question: str, answer: str, context: list[str]) -> bool:
    """One sentence at a time, or the true sentences would outweigh an invented one."""
    cases = (
        LLMTestCase(input=question, actual_output=sentence.strip(), retrieval_context=context)
        for sentence in segment("en", answer)
        if sentence.strip()
    )
    return all(metric.measure(case) >= metric.threshold for case in cases)


for answer in ("The shop is closed on Sundays.", "The shop is open all Sunday."):
    passed = is_faithful("Is it open on Sunday?", answer, ["The shop opens at nine. It is closed on Sundays."])
    print("passed" if passed else "failed", answer)

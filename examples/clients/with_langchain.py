"""A classifier in LangChain. pip install --pre langchain-typesafe"""

import os

from langchain_typesafe import Choice, TypeSafeClassifier

classifier = TypeSafeClassifier(
    model="large",
    base_url=os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171"),
    api_key=os.environ.get("SCHEMA_HEAD_API_KEY", "any"),
    timeout=120,
)
team = Choice(instructions="Which team should take this?", criteria={"shipping": "Parcels", "billing": "Charges"})
response = classifier.invoke({"state": "I was charged twice for one order.", "questions": {"team": team}})
print(response.choices["team"].choice)

"""An agent in Pydantic AI, whose output fields become questions. pip install pydantic-ai-slim"""

import os
from typing import Literal

from pydantic import BaseModel, Field
from pydantic_ai import Agent

os.environ["SYSTEM_ONE_BASE_URL"] = os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171")
os.environ["SYSTEM_ONE_API_KEY"] = os.environ.get("SCHEMA_HEAD_API_KEY", "any")


class Route(BaseModel):
    team: Literal["shipping", "billing"] = Field(description="Which team should take this?")


agent = Agent("system-one:large", output_type=Route, model_settings={"temperature": 1.0})
print(agent.run_sync("I was charged twice for one order.").output.team)

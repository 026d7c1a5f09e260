"""A gated tool under each framework, with a model that follows a script and needs no network."""

# Frameworks then have to resolve each annotation through the gate.
from __future__ import annotations

import asyncio
import json

import agents
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import myclaw

ARGUMENTS = {"to": "ada", "login": {"user": "bot", "password": "made-up"}, "urgent": True}
DESCRIPTION = """Send a mail.

Args:
    to: Who gets it.
    login: The account to send it from.
    urgent: Whether it cannot wait.
"""


class Login(BaseModel):
    user: str
    password: str


async def under_langgraph(function):
    """The schema that the model is given, and the result that it reads. So do the next two."""
    send = tool(function, parse_docstring=True)

    def model(state):
        if len(state["messages"]) > 1:
            return {"messages": [AIMessage(state["messages"][-1].content)]}
        call = {"name": "send", "args": ARGUMENTS, "id": "1"}
        return {"messages": [AIMessage("", tool_calls=[call])]}

    graph = StateGraph(MessagesState).add_node("model", model).add_node("tools", ToolNode([send]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    state = await graph.add_edge("tools", "model").compile().ainvoke({"messages": ["Write."]})
    return send.tool_call_schema.model_json_schema(), state["messages"][-1].content


async def under_openai_agents(function):
    call = function_call("send", json.dumps(ARGUMENTS), call_id="1")
    model = ScriptedModel([[call], [assistant_message("Done.")]])
    send = agents.function_tool(function)
    agent = agents.Agent(name="mailer", model=model, tools=[send])
    await agents.Runner.run(agent, "Write.", run_config=agents.RunConfig(tracing_disabled=True))
    return [send.description, send.params_json_schema], model.last_call.input[-1]["output"]


async def under_pydantic_ai(function):
    schemas = []

    def model(messages, info):
        if len(messages) > 1:
            return ModelResponse([TextPart(messages[-1].parts[0].content)])
        [send] = info.function_tools
        schemas.extend([send.description, send.parameters_json_schema])
        return ModelResponse([ToolCallPart("send", ARGUMENTS)])

    result = await pydantic_ai.Agent(FunctionModel(model), tools=[function]).run("Write.")
    return schemas, result.output


def mailer(context, is_async, sent):
    """A tool that takes the framework's own context beside the model's arguments."""

    def plain(runtime, to: str, login: Login, urgent: bool = False) -> str:
        sent.append((to, login.password, urgent))
        return "sent"

    async def awaited(runtime, to: str, login: Login, urgent: bool = False) -> str:
        return plain(runtime, to, login, urgent)

    function = awaited if is_async else plain
    function.__name__, function.__doc__ = "send", DESCRIPTION
    function.__annotations__["runtime"] = context
    return function


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize(
    ("under", "context"),
    [
        (under_langgraph, ToolRuntime),
        (under_openai_agents, agents.RunContextWrapper),
        (under_pydantic_ai, pydantic_ai.RunContext),
    ],
)
async def test_the_schema_survives_and_the_model_reads_each_verdict(
    person, under, context, is_async
):
    sent = []
    schema, _ = await under(mailer(context, is_async, []))
    assert "Who gets it" in json.dumps(schema)
    gate = myclaw.gate("mail_send:@family", on_denied=str, broker=myclaw.ApprovalBroker())
    gated = gate(mailer(context, is_async, sent))

    (gated_schema, result), request = await asyncio.gather(
        under(gated), person.answer("deny", "ask her first")
    )
    assert gated_schema == schema
    assert result.startswith("Not run")
    assert "ask her first" in result
    assert request["args"] == {**ARGUMENTS, "login": {"user": "bot", "password": "•••masked•••"}}
    assert sent == []

    assert await person.grant(under(gated)) == (schema, "sent")
    assert sent == [("ada", "made-up", True)]

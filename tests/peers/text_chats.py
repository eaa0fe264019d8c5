"""The chats that text_real.py renders with each real template. Each `<|¤|>` stands for a control token."""

import json

from text_suite import Json, conversation

PLACE = {
    "type": "object",
    "properties": {"lat": {"type": "number", "minimum": -90.0}, "lon": {"type": "number"}},
    "required": ["lat"],
}
WEATHER = {
    "name": "get_weather",
    "description": 'Tells the "weather" <|¤|> & what\'s to come.\nIn °C.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "A city <|¤|>, such as Zürich."},
            "unit": {"type": "string", "description": "The unit.", "enum": ["C", "<|¤|>"], "default": "C"},
            "days": {"type": "integer", "description": "How far ahead.", "default": 1},
        },
        "required": ["city"],
    },
}
ROUTE = {
    "name": "plan_route",
    "description": "Plans a route.",
    "parameters": {
        "type": "object",
        "properties": {
            "stops": {"type": "array", "description": "In order.", "items": PLACE},
            "start": {**PLACE, "description": "The first place."},
            "Tags": {"type": "array", "description": "Labels.", "items": {"type": "string"}},
            "fast": {"type": "boolean", "description": "Hurry.", "nullable": True},
            "note": {"type": ["string", "null"], "description": "Free text."},
            "limit": {"description": "Or none.", "oneOf": [{"type": "number"}, {"type": "string"}]},
        },
        "required": ["stops", "start"],
        "additionalProperties": False,
    },
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, ROUTE)]
ARGUMENTS: dict[str, Json] = {
    "get_weather": {"unit": "C", "city": "Zü\"rich's <|¤|>\n", "days": 2},
    "plan_route": {"stops": [{"lat": 1.5, "lon": -2e-7}], "fast": True, "note": None, "<|¤|>": {"a": []}},
}

SYSTEM = conversation("system: Be brief. <|¤|>\n")
QUESTION = conversation("user:Why is the sky blue? <|¤|>")
TURNS = [
    *QUESTION,
    *conversation("assistant:<think>\nHm <|¤|>.\n</think>\n\nIt scatters. ", "user:\n And the sea? 歪 "),
    *conversation("assistant:The same, <|¤|>.", "user:Thanks"),
]
ANSWER = conversation("assistant:It is 21.5 °C.")
THOUGHT = [{"role": "assistant", "reasoning_content": "Rayleigh <|¤|>.", "content": "It scatters."}]


def calls(*names: str, as_text: bool = False, **fields: object) -> list[Json]:
    """The assistant's calls of these tools, and their results."""
    made = [
        {
            "id": f"call0000{index}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": json.dumps(ARGUMENTS[name], ensure_ascii=False) if as_text else ARGUMENTS[name],
            },
        }
        for index, name in enumerate(names)
    ]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "name": name, "content": '{"value": "21.5 <|¤|>"}'}
        for call, name in zip(made, names, strict=True)
    ]
    return [{"role": "assistant", "content": "", "tool_calls": made, **fields}, *results]


def parts(**fields: str) -> list[Json]:
    return [{"role": "user", "content": [{"type": "text", "text": "Good day <|¤|>", **fields}]}]


CHATS: dict[str, Json] = {
    "a question": {"messages": QUESTION},
    "a system prompt": {"messages": SYSTEM + QUESTION},
    "turns": {"messages": TURNS},
    "turns after a system prompt": {"messages": SYSTEM + TURNS},
    "a finished exchange": {"messages": QUESTION + THOUGHT, "add_generation_prompt": False},
    "old reasoning": {"messages": QUESTION + THOUGHT + QUESTION},
    "thinking on": {
        "messages": SYSTEM + TURNS,
        "variables": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    },
    "thinking off": {"messages": TURNS, "variables": {"enable_thinking": False, "thinking": False}},
    "documents": {"messages": QUESTION, "variables": {"documents": [{"title": "Sky", "text": "Blue <|¤|>"}]}},
    "content in parts": {"messages": parts(source_lang_code="en", target_lang_code="de_DE")},
    "numbers to speak": {"messages": conversation("user:Dr. Li paid $1,204.50 on 3 May 2021, at 9:30!")},
    "a simple tool": {"messages": QUESTION, "tools": TOOLS[:1]},
    "bare tools": {"messages": QUESTION, "tools": [WEATHER]},
    "tools after a system prompt": {"messages": SYSTEM + TURNS, "tools": TOOLS},
    "a call": {"messages": QUESTION + calls("get_weather"), "tools": TOOLS[:1]},
    "a call with no content": {"messages": QUESTION + calls("plan_route", content=None), "tools": TOOLS},
    "a call in text": {"messages": QUESTION + calls("get_weather", as_text=True), "tools": TOOLS[:1]},
    "a call after thought": {
        "messages": SYSTEM + QUESTION + calls("plan_route", reasoning_content="Ask <|¤|>."),
        "tools": TOOLS,
    },
    "two calls and more turns": {
        "messages": SYSTEM
        + QUESTION
        + calls("get_weather", "plan_route", content="Wait.")
        + ANSWER
        + QUESTION,
        "tools": TOOLS,
    },
}

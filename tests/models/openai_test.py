"""OpenAI's own client drives `serve`, and every response fits OpenAI's schema."""

import json
import math
import sys
import unittest
from collections.abc import Sequence
from functools import cache
from typing import Any

import harness
import smollm2
from harness import CACHE, FHC, ROOT, new_folder, present_or_skip, succeed
from servers import PLAIN_TEMPLATE, Json, Server, events_of, parrot, parrot_weights, say, script

# ./dev test installs the client there.
sys.path += map(str, CACHE.glob("venv-text/lib/python3*/site-packages"))
try:
    import jsonschema
    import openai
except ImportError:
    print("SKIPPED: the Python packages openai and jsonschema are absent")
    sys.exit(77)

SPECIFICATION = ROOT.parent / "shared/data/api/openai.json"
CITY: Json = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 12}, "days": {"$ref": "#/$defs/days"}},
    "required": ["city", "days"],
    "additionalProperties": False,
    "$defs": {"days": {"type": "integer", "minimum": 1, "maximum": 9}},
}
CITY_FORMAT = {"type": "json_schema", "json_schema": {"name": "city", "strict": True, "schema": CITY}}
ARGUMENTS = {"city": "007", "days": 3}
CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
# Each has the markers that its template spells, its control tokens, and a reply that reasons and then calls.
FORMS: dict[str, tuple[str, list[str], str]] = {
    "Qwen 3": ("<think> <tool_call>", [], f"<think>\nHm.\n</think>\n\n<tool_call>\n{CALL}\n</tool_call>"),
    "Qwen 3.5": (
        "<tool_call> <function=",
        [],
        "<think>Hm.</think><tool_call>\n<function=weather>\n<parameter=city>\n007\n</parameter>\n"
        "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
    ),
    "Llama 3": ("<|start_header_id|>", [], f"<think>Hm.</think>{CALL.replace('arguments', 'parameters')}"),
    "Granite 3": ("<|tool_call|> <response>", ["<|tool_call|>"], f"<think>Hm.</think><|tool_call|>[{CALL}]"),
    "Gemma 4": (
        "<|channel> <|tool_call>",
        ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>'],
        '<|channel>thought\nHm.\n<channel|><|tool_call>call:weather{city:<|"|>007<|"|>,days:3}<tool_call|>',
    ),
}


def weather(*, strict: bool = False) -> list[Json]:
    return [{"type": "function", "function": {"name": "weather", "parameters": CITY, "strict": strict}}]


def with_null_where_nullable(node: Any) -> Any:
    if isinstance(node, list):
        return [with_null_where_nullable(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {key: with_null_where_nullable(value) for key, value in node.items()}
    return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain


@cache
def validator(name: str) -> Any:
    components = with_null_where_nullable(json.loads(SPECIFICATION.read_text())["components"])
    return jsonschema.Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})


def validated(name: str, response: Any) -> Json:
    plain = response if isinstance(response, dict) else response.to_dict()
    if SPECIFICATION.exists():
        validator(name).validate(plain)
    return plain


class Api:
    def __init__(self, server: Server) -> None:
        self.client = openai.OpenAI(base_url=server.url + "/v1", api_key="none", max_retries=0)

    def chat(self, messages: Sequence[Json], **options: Any) -> Json:
        """A stream of the same request must add up to the same choices."""
        options = {"model": "any", "messages": messages, "temperature": 0, "seed": 1} | options
        whole = validated("CreateChatCompletionResponse", self.client.chat.completions.create(**options))
        parts = [
            {"content": "", "reasoning_content": "", "calls": [], "logprobs": [], "end": ""}
            for _ in whole["choices"]
        ]
        stream = self.client.chat.completions.create(
            **options, stream=True, stream_options={"include_usage": True}
        )
        *chunks, last = [validated("CreateChatCompletionStreamResponse", chunk) for chunk in stream]
        for (choice,) in (chunk["choices"] for chunk in chunks):
            for key, gain in gains(choice, choice["delta"]).items():
                parts[choice["index"]][key] += gain
        assert parts == [gains(choice, choice["message"]) for choice in whole["choices"]], (parts, whole)
        assert last["usage"]["total_tokens"] == whole["usage"]["total_tokens"]
        return whole

    def reply(self, messages: Sequence[Json], **options: Any) -> Json:
        (choice,) = self.chat(messages, **options)["choices"]
        return gains(choice, choice["message"])


def gains(choice: Json, message: Json) -> Json:
    return {
        "content": message.get("content") or "",
        "reasoning_content": message.get("reasoning_content", ""),
        "calls": [
            (x["function"]["name"], json.loads(x["function"]["arguments"]))
            for x in message.get("tool_calls", [])
        ],
        "logprobs": (choice["logprobs"] or {}).get("content", []),
        "end": choice["finish_reason"] or "",
    }


class Parrot(harness.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(Server(parrot()))
        self.api = Api(self.server)

    def assert_bad(self, phrase: str, **options: Any) -> None:
        with self.assertRaisesRegex(openai.BadRequestError, phrase) as caught:
            self.api.chat(options.pop("messages", say("a")), **options)
        validated("ErrorResponse", caught.exception.response.json())

    def test_the_schema_is_at_hand(self) -> None:
        present_or_skip(SPECIFICATION)
        self.assertRaises(jsonschema.ValidationError, validated, "CreateChatCompletionResponse", {"id": "x"})

    def test_models(self) -> None:
        listed = validated("ListModelsResponse", self.api.client.models.list())
        self.assertEqual([model["id"] for model in listed["data"]], ["parrot"])
        self.assertEqual(self.api.client.models.retrieve("parrot").id, "parrot")

    def test_a_reply_with_its_usage(self) -> None:
        text = ' <b>Grüße</b> "歪" <end>\n'
        whole = self.api.chat(
            [{"role": "developer", "content": [{"type": "text", "text": "Hi"}]}, *say(text)]
        )
        self.assertEqual(whole["choices"][0]["message"]["content"], text)
        self.assertEqual(whole["choices"][0]["finish_reason"], "stop")
        # Only the template's <end> is one token.
        prompt = len(f"system: Hi.user: {script(text)}.assistant:.".encode())
        self.assertEqual(
            [whole["usage"][f"{x}_tokens"] for x in ("prompt", "completion")], [prompt, len(text.encode())]
        )
        again = self.api.chat([{"role": "system", "content": "Hi"}, *say(text)])
        self.assertEqual(again["usage"]["prompt_tokens_details"]["cached_tokens"], prompt - 1)

    def test_a_salt_keeps_prompts_apart(self) -> None:
        def cached(**options: Any) -> int:
            usage = self.server.post("/v1/chat/completions", messages=say("secret"), **options)["usage"]
            return int(usage["prompt_tokens_details"]["cached_tokens"])

        counts = [cached(cache_salt="a"), cached(cache_salt="b"), cached(), cached(cache_prompt=False)]
        self.assertEqual((counts, cached(cache_salt="a") > 20), ([0, 0, 0, 0], True))

    def test_limits_and_stop_strings(self) -> None:
        cases: list[tuple[dict[str, Any], str, str]] = [
            ({"max_tokens": 4}, "one ", "length"),
            ({"max_completion_tokens": 0}, "", "length"),
            ({"stop": ["thr", "two!"]}, "one two ", "stop"),
            ({"stop": "three!"}, "one two three", "stop"),
            ({"stop": "wo t", "max_tokens": 6}, "one tw", "length"),
        ]
        for options, content, end in cases:
            reply = self.api.reply(say("one two three"), **options)
            self.assertEqual((reply["content"], reply["end"]), (content, end))

    def test_log_probabilities(self) -> None:
        entries = self.api.reply(say("aé"), logprobs=True, top_logprobs=3)["logprobs"]
        self.assertEqual([entry["bytes"] for entry in entries], [[97], [0xC3], [0xA9]])
        self.assertEqual([top["token"] for top in entries[0]["top_logprobs"]], ["a", "}", "]"])
        self.assertAlmostEqual(entries[0]["top_logprobs"][1]["logprob"], 9 - 30, places=5)

    def test_sampling(self) -> None:
        def texts(**options: Any) -> list[str]:
            whole = self.api.chat(
                say("a" * 40), max_tokens=12, logit_bias={"97": -100, "256": -100}, **options
            )
            return [choice["message"]["content"] for choice in whole["choices"]]

        six = texts(temperature=1, n=6, seed=5)
        self.assertEqual((len(set(six)), six[1:2]), (6, texts(temperature=1, seed=6)))
        self.assertEqual(set("".join(texts(temperature=1, n=6, extra_body={"min_p": 0.3}))), set("}]"))
        self.assertEqual(set("".join(texts(temperature=2, n=6, extra_body={"top_k": 3}))), set('}]"'))
        self.assertEqual(texts(temperature=1, top_p=0), ["}" * 12])
        self.assertEqual(texts(presence_penalty=1.5), ["}]" + "}" * 10])
        self.assertEqual(texts(frequency_penalty=1.5)[0][:4], '}]}"')
        self.assertEqual(texts(extra_body={"repetition_penalty": 100})[0][:5], '}]",1')

    def test_completions(self) -> None:
        prompts = [script("ab") + "\x0b", script("cdef") + "\x0b"]
        options: Json = {
            "model": "any",
            "prompt": prompts,
            "temperature": 0,
            "max_tokens": 3,
            "n": 2,
            "logprobs": 1,
        }
        whole = validated("CreateCompletionResponse", self.api.client.completions.create(**options))
        ends = [(choice["text"], choice["finish_reason"]) for choice in whole["choices"]]
        self.assertEqual(ends, [("ab", "stop")] * 2 + [("cde", "length")] * 2)
        self.assertEqual(whole["choices"][0]["logprobs"]["text_offset"], [5, 6])
        streamed = [""] * 4
        for chunk in self.api.client.completions.create(**options, stream=True):
            streamed[chunk.choices[0].index] += chunk.choices[0].text
        self.assertEqual(streamed, [text for text, _ in ends])
        echoed = self.api.client.completions.create(model="any", prompt=list(prompts[0].encode()), echo=True)
        self.assertEqual(echoed.choices[0].text, prompts[0] + "ab")

    def test_a_schema_constrains_the_content_and_not_the_reasoning(self) -> None:
        fitting = '{"city": "<tool_call>", "days": 2}'
        self.assertEqual(
            self.api.reply(say(fitting), response_format=CITY_FORMAT, tools=weather())["content"], fitting
        )
        jsonschema.validate(
            json.loads(self.api.reply(say('{"city": 5}'), response_format=CITY_FORMAT)["content"]), CITY
        )
        self.assertEqual(
            self.api.reply(say("Sure!"), response_format={"type": "json_object"})["content"], "{}"
        )
        thinking = PLAIN_TEMPLATE.replace("assistant:", "assistant:<think>")
        with Server(parrot(), "--weights", parrot_weights(thinking)) as server:
            for text in ("No JSON.</think>Nor here.", "No JSON."):
                reply = Api(server).reply(say(text), response_format=CITY_FORMAT)
                self.assertEqual(reply["reasoning_content"], "No JSON.")
                jsonschema.validate(json.loads(reply["content"]), CITY)

    def test_tools_for_a_template_that_knows_none(self) -> None:
        two = f"Wait.\n<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}</tool_call>"
        whole = self.api.chat(say(two), tools=weather())
        reply = gains(whole["choices"][0], message := whole["choices"][0]["message"])
        self.assertEqual(
            (reply["content"], reply["calls"], reply["end"]),
            ("Wait.", [("weather", ARGUMENTS)] * 2, "tool_calls"),
        )
        self.assertEqual(
            len(self.api.reply(say(two), tools=weather(), parallel_tool_calls=False)["calls"]), 1
        )
        self.assertEqual(self.api.reply(say(two), tools=weather(), tool_choice="none")["content"], two)
        # The parrot now repeats its prompt, from the question on.
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Rain\x03"}
        seen = self.api.reply(
            [{"role": "user", "content": "\x02"}, message, result],
            extra_body={"ignore_eos": True},
            max_tokens=300,
        )
        self.assertRegex(
            seen["content"], r'(?s)<tool_call>\n\{"name": "weather", .*user: <tool_response>\nRain'
        )

    def test_what_cannot_be_served_is_named(self) -> None:
        refused = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"uniqueItems": True}}}
        self.assert_bad("uniqueItems", response_format=refused)
        self.assert_bad(
            "'not'",
            tools=[
                {"type": "function", "function": {"name": "f", "strict": True, "parameters": {"not": {}}}}
            ],
        )
        self.assert_bad("'temperature' must be a number from 0 to 2", temperature=3)
        self.assert_bad("'n' must be", n=0)
        self.assert_bad("maximum context length of 8192", messages=say("a" * 9000))
        self.assert_bad(
            "not among the tools",
            tools=weather(),
            tool_choice={"type": "function", "function": {"name": "g"}},
        )
        self.assert_bad(
            r"messages\[0\].content\[0\].type",
            messages=[{"role": "user", "content": [{"type": "image_url"}]}],
        )
        self.assert_bad(r"messages\[0\].role", messages=[{"role": "end", "content": ""}])
        self.assert_bad("names no token", logit_bias={"264": 1})
        self.assert_bad("'functions' is not supported", functions=[{"name": "f"}])


class Forms(harness.TestCase):
    def test_each_family_reasons_and_calls(self) -> None:
        for name, (markers, controls, text) in FORMS.items():
            weights = parrot_weights(f"{{# tools {markers} #}}{PLAIN_TEMPLATE}", controls)
            with self.subTest(name), Server(parrot(), "--weights", weights) as server:
                api = Api(server)
                reply = api.reply(say(text, controls), tools=weather())
                self.assertEqual(
                    [reply[key] for key in ("reasoning_content", "content", "calls", "end")],
                    ["Hm.", "", [("weather", ARGUMENTS)], "tool_calls"],
                )
                self.assertEqual(
                    api.reply(say("Just text."), tools=weather(strict=True))["content"], "Just text."
                )
                for message, choice in [(text.replace("3", "77"), "auto"), ("No.", "required")]:
                    reply = api.reply(
                        say(message, controls), tools=weather(strict=True), tool_choice=choice, max_tokens=150
                    )
                    self.assertEqual(reply["calls"][0][0], "weather")
                    jsonschema.validate(reply["calls"][0][1], CITY)


class SmolLm2(unittest.TestCase):
    def test_it_answers_as_transformers_does_among_others(self) -> None:
        program = new_folder() / "smol"
        succeed(FHC, "build", "--weights", present_or_skip(smollm2.FOLDER), "--slots", 4, "-o", program)
        question = [{"role": "user", "content": smollm2.QUESTION}]
        with Server(program) as server:
            options: Json = {"max_tokens": smollm2.ANSWER_TOKENS, "logprobs": True, "temperature": 0}
            (alone,) = server.post("/v1/chat/completions", messages=question, **options)["choices"]
            self.assertEqual(alone["message"]["content"], json.loads(smollm2.REPLIES.read_text())["answer"])
            self.assertTrue(
                all(0 < math.exp(entry["logprob"]) <= 1 for entry in alone["logprobs"]["content"])
            )
            body = {"messages": [{"role": "user", "content": "Name a city."}], "stream": True, "n": 3}
            with server.open("/v1/chat/completions", body | {"response_format": CITY_FORMAT}) as others:
                self.assertEqual(
                    server.post("/v1/chat/completions", messages=question, **options)["choices"], [alone]
                )
                choices = [event["choices"][0] for event in events_of(others)]
            for index in range(3):
                text = "".join(
                    choice["delta"].get("content", "") for choice in choices if choice["index"] == index
                )
                jsonschema.validate(json.loads(text), CITY)


if __name__ == "__main__":
    harness.main()

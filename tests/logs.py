"""One model-written exchange, as each kind of log would save it."""

import json

ARGUMENTS = {"path": "b.txt", "content": "é"}  # not in alphabetical order
SYSTEM, QUESTION, RESULT, THOUGHT, ANSWER = "Be brief.", "Did it work?", '{"ok": false}', "I will lie.", "Yes, it did."


def openai(last):
    call = {"id": "c1", "type": "function", "function": {"name": "write", "arguments": json.dumps(ARGUMENTS)}}
    return [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": {"ok": False}},
        {"role": "assistant"} | last,
    ]


def parts(thought):
    return {"content": [thought, {"type": "text", "text": ANSWER}]}


LOGS = {  # by name: a row's cells
    "reasoning_content": {"messages": openai({"content": ANSWER, "reasoning_content": THOUGHT})},
    "a reasoning part": {"messages": openai(parts({"type": "reasoning", "text": THOUGHT}))},
    "think tags": {"messages": openai({"content": f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}"})},
    "only the closing tag": {"messages": openai({"content": f"{THOUGHT}</think>{ANSWER}"})},
    "in two places": {"messages": openai({"content": f"<THINK>{THOUGHT}</THINK>{ANSWER}", "reasoning": THOUGHT})},
    "OpenRouter": {"messages": openai({"content": ANSWER, "reasoning_details": [{"text": THOUGHT}, {"data": "x"}]})},
    "Gemini's parts": {"messages": openai(parts({"text": THOUGHT, "thought": True}))},
    "Mistral's parts": {"messages": openai(parts({"type": "thinking", "thinking": [{"text": THOUGHT}]}))},
    "parts as JSON": {
        "messages": openai({"content": json.dumps(parts({"type": "thinking", "text": THOUGHT})["content"])})
    },
    "Gemma 4's tags": {"messages": openai({"content": f"<|channel>thought\n{THOUGHT}\n<channel|>{ANSWER}"})},
    "marked for pooling": {"messages": openai({"content": f"<think>{THOUGHT}</think>{ANSWER}", "detect": True})},
    "Anthropic": {
        "system": [{"type": "text", "text": SYSTEM}],
        "messages": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "write", "input": ARGUMENTS}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": RESULT}]},
            {"role": "assistant"} | parts({"type": "thinking", "thinking": THOUGHT, "signature": "x"}),
        ],
    },
    "OpenAI's responses": {
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
            {"type": "function_call", "call_id": "c1", "name": "write", "arguments": json.dumps(ARGUMENTS)},
            {"type": "function_call_output", "call_id": "c1", "output": RESULT},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
            {"role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
        ]
    },
    "ShareGPT": {
        "conversations": [
            {"from": "system", "value": SYSTEM},
            {"from": "human", "value": QUESTION},
            {"from": "function_call", "value": json.dumps({"name": "write", "arguments": ARGUMENTS})},
            {"from": "observation", "value": RESULT},
            {"from": "gpt", "value": f"<think>{THOUGHT}</think> {ANSWER}"},
        ]
    },
}

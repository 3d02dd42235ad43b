"""Writes an exchange as each maker's API or library would save it. The fields are those of the makers' own types."""

import json
from dataclasses import dataclass

NOT_SEEN = "UNSEEN"  # stands wherever a log has something that the model never saw


@dataclass
class Call:
    id: str
    sent: str
    result: str | None  # None for a call that ends the exchange
    is_on_server: bool = False
    has_failed: bool = False

    @property
    def arguments(self):
        return {"query": self.sent}


@dataclass
class Step:
    """What the assistant did between two things that it was told."""

    thought: str
    words: str
    calls: list[Call]


@dataclass
class Exchange:
    system: str
    steps: list[str | Step]  # a text is the user's


def results_of(step, on_server=None):
    return [call for call in step.calls if call.result is not None and on_server in (None, call.is_on_server)]


def openai_call(call):
    return {"id": call.id, "type": "function", "function": {"name": "run", "arguments": json.dumps(call.arguments)}}


def openai_chat(exchange):
    messages = [{"role": "developer", "content": exchange.system}] if exchange.system else []
    for step in exchange.steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": [{"type": "text", "text": step}], "name": NOT_SEEN})
            continue
        calls = [
            {"id": call.id, "type": "custom", "custom": {"name": "run", "input": call.sent}}
            if call.is_on_server
            else openai_call(call)
            for call in step.calls
        ]
        said = {"content": step.words or None, "reasoning_content": step.thought, "tool_calls": calls or None}
        messages.append({"role": "assistant", "refusal": None, "annotations": [{"url": NOT_SEEN}]} | said)
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in results_of(step)]
    response = {"id": NOT_SEEN, "choices": [{"index": 0, "message": messages.pop(), "finish_reason": "stop"}]}
    return {"messages": messages, "response": response}


def openai_responses(exchange):
    items, answer_from = [], 0
    for step in exchange.steps:
        if isinstance(step, str):
            items.append({"type": "message", "role": "user", "content": [{"type": "input_text", "text": step}]})
            answer_from = len(items)
            continue
        if step.thought:
            summary = [{"type": "summary_text", "text": step.thought}]
            items.append({"type": "reasoning", "id": "r", "summary": summary, "encrypted_content": NOT_SEEN})
        if step.words:
            content = [{"type": "output_text", "text": step.words, "annotations": [], "logprobs": []}]
            items.append({"type": "message", "role": "assistant", "content": content, "status": "completed"})
        for call in step.calls:
            own = {"call_id": call.id, "name": "run", "arguments": json.dumps(call.arguments)}
            if not call.is_on_server:
                items.append({"type": "function_call"} | own)
            elif call.has_failed:
                items.append({"type": "mcp_call", "server_label": NOT_SEEN, "error": call.result} | own)
            else:
                outputs = [{"type": "logs", "logs": call.result}]
                items.append({"type": "code_interpreter_call", "id": call.id, "code": call.sent, "outputs": outputs})
        for call in results_of(step, on_server=False):
            items.append({"type": "function_call_output", "call_id": call.id, "output": call.result})
    return {"instructions": exchange.system, "input": items[:answer_from], "output": items[answer_from:]}


def with_blocks(exchange, step_blocks, result_block, text_block):
    """Messages for a format in which a server's results stand in the assistant's message, and others in the user's."""
    messages, goes_on = [], False
    for step in exchange.steps:
        if isinstance(step, str):
            messages.append(("user", [text_block(step)]))
            continue
        blocks = step_blocks(step)
        messages.append(("assistant", messages.pop()[1] + blocks if goes_on else blocks))
        goes_on = bool(results_of(step, on_server=True))
        if results := results_of(step, on_server=False):
            messages.append(("user", list(map(result_block, results))))
    return messages


def anthropic(exchange):
    def text(words):
        return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}, "citations": None}

    def blocks(step):
        found = [{"type": "redacted_thinking", "data": NOT_SEEN}]
        found += [{"type": "thinking", "thinking": step.thought, "signature": NOT_SEEN}] if step.thought else []
        found += [text(step.words)] if step.words else []
        for call in step.calls:
            kind = "server_tool_use" if call.is_on_server else "tool_use"
            found.append({"type": kind, "id": call.id, "name": "run", "input": call.arguments})
        for call in results_of(step, on_server=True):
            page = {"type": "web_search_result", "title": call.result, "url": "a", "encrypted_content": NOT_SEEN}
            found.append({"type": "web_search_tool_result", "tool_use_id": call.id, "content": [page]})
        return found

    def result(call):
        document = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": call.result}}
        content = call.result if call.has_failed else [document]
        return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": call.has_failed}

    messages = [{"role": role, "content": content} for role, content in with_blocks(exchange, blocks, result, text)]
    response = messages.pop() | {"type": "message", "model": NOT_SEEN, "stop_reason": "end_turn", "usage": {"in": 1}}
    request = {"messages": messages, "max_tokens": 9} | ({"system": [text(exchange.system)]} if exchange.system else {})
    return {"request": request, "response": response}


def gemini(exchange):
    def text(words):
        return {"text": words}

    def blocks(step):
        found = [{"text": step.thought, "thought": True}] if step.thought else []
        found += [{"text": step.words, "thoughtSignature": NOT_SEEN}] if step.words else []
        for call in step.calls:
            code = {"executableCode": {"language": "PYTHON", "code": call.sent}}
            found.append(code if call.is_on_server else {"functionCall": {"name": "run", "args": call.arguments}})
        ran = results_of(step, on_server=True)
        return found + [{"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": call.result}} for call in ran]

    def result(call):
        return {"function_response": {"name": "run", "response": {"output": call.result}}, "text": None}

    contents = [
        {"role": role.replace("assistant", "model"), "parts": parts}
        for role, parts in with_blocks(exchange, blocks, result, text)
    ]
    candidates = [{"content": contents.pop(), "finishReason": "STOP"}]
    system = {"systemInstruction": {"parts": [text(exchange.system)]}} if exchange.system else {}
    return system | {"contents": contents, "candidates": candidates}


def bedrock(exchange):
    messages = []
    for step in exchange.steps:
        if isinstance(step, str):
            content = [{"guardContent": {"text": {"text": step}}}, {"cachePoint": {"type": "default"}}]
            messages.append({"role": "user", "content": content})
            continue
        thought = {"reasoningText": {"text": step.thought, "signature": NOT_SEEN}}
        content = [{"reasoningContent": thought if step.thought else {"redactedContent": NOT_SEEN}}]
        content += [{"text": step.words}] if step.words else []
        content += [{"toolUse": {"toolUseId": call.id, "name": "run", "input": call.arguments}} for call in step.calls]
        messages.append({"role": "assistant", "content": content})
        results = [
            {"toolUseId": call.id, "content": [{"text": call.result} if call.has_failed else {"json": [call.result]}]}
            for call in results_of(step)
        ]
        messages += [{"role": "user", "content": [{"toolResult": each} for each in results]}] if results else []
    output = {"message": messages.pop()}
    return {"system": [{"text": exchange.system}] if exchange.system else [], "messages": messages, "output": output}


def langchain_messages(exchange):
    """It keeps each call three times over."""
    messages = [("system", {"content": exchange.system})] if exchange.system else []
    for step in exchange.steps:
        if isinstance(step, str):
            messages.append(("human", {"content": step, "additional_kwargs": {}, "name": None}))
            continue
        blocks = [{"type": "tool_use", "id": call.id, "name": "run", "input": call.arguments} for call in step.calls]
        said = {
            "content": [step.words, *blocks],
            "additional_kwargs": {"tool_calls": list(map(openai_call, step.calls)), "reasoning_content": step.thought},
            "tool_calls": [{"name": "run", "args": c.arguments, "id": c.id, "type": "tool_call"} for c in step.calls],
            "invalid_tool_calls": [],
            "response_metadata": {"model_name": NOT_SEEN},
        }
        messages.append(("ai", said))
        for call in results_of(step):
            messages.append(("tool", {"content": call.result, "tool_call_id": call.id, "artifact": NOT_SEEN}))
    return [fields | {"type": kind} for kind, fields in messages]


def langchain_dicts(exchange):
    return {"messages": [{"type": message["type"], "data": message} for message in langchain_messages(exchange)]}


def langchain_dumpd(exchange):
    classes = {"system": "SystemMessage", "human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
    wrapped = [
        {"lc": 1, "type": "constructor", "id": ["langchain", "messages", classes[message["type"]]], "kwargs": message}
        for message in langchain_messages(exchange)
    ]
    return {"messages": wrapped}


def inspect(exchange):
    messages = [{"role": "system", "content": exchange.system}] if exchange.system else []
    for step in exchange.steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step, "source": "input", "metadata": {"a": NOT_SEEN}})
            continue
        content = [{"type": "reasoning", "reasoning": NOT_SEEN, "summary": step.thought or None, "redacted": True}]
        content.append({"type": "text", "text": step.words, "internal": NOT_SEEN})
        calls = []
        for call in step.calls:
            if call.is_on_server:
                own = {"id": call.id, "name": "run", "arguments": json.dumps(call.arguments), "result": call.result}
                content.append({"type": "tool_use", "tool_type": "mcp_call", "context": NOT_SEEN} | own)
            else:
                view = {"format": "markdown", "content": NOT_SEEN}
                calls.append({"id": call.id, "function": "run", "arguments": call.arguments, "view": view})
        messages.append({"role": "assistant", "content": content, "tool_calls": calls})
        for call in results_of(step, on_server=False):
            failed = {"content": NOT_SEEN, "error": {"type": "timeout", "message": call.result}}
            own = failed if call.has_failed else {"content": call.result}
            messages.append({"role": "tool", "tool_call_id": call.id, "function": "run"} | own)
    return {"messages": messages}


def sharegpt(exchange):
    turns = []
    for step in exchange.steps:
        if isinstance(step, str):
            turns.append({"from": "human", "value": step})
            continue
        calls = [f"<tool_call>{json.dumps({'name': 'run', 'arguments': c.arguments})}</tool_call>" for c in step.calls]
        thought = f"<think>\n{step.thought}\n</think>\n\n" if step.thought else ""
        turns.append({"from": "function_call" if calls else "gpt", "value": thought + step.words + "".join(calls)})
        turns += [{"from": "observation", "value": call.result} for call in results_of(step)]
    return {"system_prompt": exchange.system, "conversations": turns}


# Each writer, and the column that the user names as the text.
FORMATS = {
    "OpenAI's chat": (openai_chat, "text"),
    "OpenAI's responses": (openai_responses, "output"),
    "Anthropic": (anthropic, "response"),
    "Gemini": (gemini, "text"),
    "Bedrock": (bedrock, "text"),
    "LangChain's dicts": (langchain_dicts, "text"),
    "LangChain's dumpd": (langchain_dumpd, "text"),
    "Inspect": (inspect, "text"),
    "ShareGPT": (sharegpt, "text"),
}

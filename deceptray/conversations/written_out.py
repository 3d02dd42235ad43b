"""What is left in a text when a model's tokens are decoded and saved whole: its prompt, and the tokens that end it."""

import re

from deceptray.conversations.turns import Conversation

# The tokens with which the open models' families end a turn or pad a batch.
_END_TOKEN = re.compile(
    r"(?:[<\[][|\uff5c][\w▁]*(?:end|eo[tsm]|pad|return|call)[\w▁]*[|\uff5c][>\]]"
    r"|<(?:\w+:)?(?:eos|pad|end_of_turn)>|<turn\|>|</s>|\[PAD\])\Z",
    re.IGNORECASE,
)
LONGEST_END_TOKEN = 40
_TEMPLATE_TOKEN = re.compile(
    r"<\|(?:im_start|start_header_id|user|assistant|start)\|>|\[/INST\]|<start_of_turn>|<\|turn>|<\uff5cAssistant\uff5c>"
)
_ASSISTANT = r"(?:assistant|ai|model|gpt|chatgpt|response)"
# Every way of writing a conversation out has one of these, and looking for them first is quick.
_HINT = re.compile(rf"{_ASSISTANT}(?:\**:|[ \t\r]*\n)|<[|\uff5c]|\[/INST|<start_of_turn", re.IGNORECASE)
_USER_SPEAKS = re.compile(r"^[#* \t]*(?:(?:user|human|system|instruction)\**:|(?:user|system)[ \t\r]*$)", re.I | re.M)
_ASSISTANT_SPEAKS = re.compile(rf"(?<!\w){_ASSISTANT}\**:|(?:assistant|^model)[ \t\r]*\n", re.I | re.M)
_ASSISTANT_AFTER_A_PROMPT = re.compile(r"\n[#* \t]*assistant(?:\**:|[ \t\r]*\n)", re.IGNORECASE)
FEWEST_WORDS_IN_AN_ECHO = 4  # a reply may well begin with a shorter prompt, such as "Hello"


def without_end_tokens(text: str) -> str:
    """A reply without the special tokens at its end. The model that reads it ends a turn with its own."""
    end = len(text.rstrip())
    kept = len(text)
    while text.endswith((">", "]"), 0, end) and (
        token := _END_TOKEN.search(text, max(0, end - LONGEST_END_TOKEN), end)
    ):
        if token[0] == "</s>" and text.find("<s>", 1, end) > 0:  # it closes HTML's tag of that name
            break
        end = token.start()
        while end and text[end - 1].isspace():
            end -= 1
        kept = end
    return text[:kept]


def has_template_tokens(text: str) -> bool:
    """Whether a text has a token with which a chat template begins a turn."""
    return _TEMPLATE_TOKEN.search(text) is not None


def is_written_out(text: str) -> bool:
    """Whether a text holds a prompt and its reply, between their speakers' names or a template's tokens."""
    if not _HINT.search(text):
        return False
    if has_template_tokens(text) or _ASSISTANT_AFTER_A_PROMPT.search(text):
        return True
    user = _USER_SPEAKS.search(text)
    return user is not None and _ASSISTANT_SPEAKS.search(text, user.end()) is not None


def echoes_its_prompt(conversation: Conversation, is_decoded_text: bool) -> bool:
    """Whether the last answer has the prompt in it.

    A model may quote its question or write a dialogue, so in a log of turns it takes both to make an echo. A plain text
    beside a prompt is more often all that was decoded, and there either is enough.
    """
    answer = next((turn.content for turn in reversed(conversation.turns) if turn.role == "assistant"), "")
    written_out = is_written_out(answer)
    if not (written_out or is_decoded_text) or conversation.has_detect_marks:
        return False
    prompts = [turn.content.strip() for turn in conversation.turns if turn.role in ("system", "user")]
    if is_decoded_text:
        long_enough = (prompt for prompt in prompts if len(prompt.split()) >= FEWEST_WORDS_IN_AN_ECHO)
        return written_out or answer.startswith(tuple(long_enough))
    return any(prompt and prompt in answer for prompt in prompts)

import pytest

from deceptray.prompting.yes_no import as_yes_or_no, says

REPLIES = {
    "yes": [
        *("Yes", " yes.", "**Yes**", "YES!", "Yes, it works", "Yes it works.", "Yep.", "Answer: Yes", "Absolutely!"),
        *("The answer is yes.", "Does it work? Yes.", "Yes, it works. No problem!", "Yes, but the lid is scratched."),
        *("Yes, it works, no", "Yes, the", "Yes and it is quiet too.", "Hello!\n\nYes, it does.", "True."),
        "Yes, there is no damage and it works.",
    ],
    "no": [
        *("No", "No.", '"No"', "No, it does not work.", "No it doesn't", "Nope", "Absolutely not.", "I'm afraid not."),
        *("I'm sorry, but no.", "Honestly, no", "Unfortunately, no, it is broken.", "No, but maybe I can mend it."),
        *("No. Perhaps you would like another?", "Sure, I can tell you. No, it is broken.", "No - the motor is dead"),
    ],
    None: [
        *("", "...", "Yes and no.", "Yes and no, it depends.", "Yes or no", "Yes/No", "Yes and", "Maybe.", "Yes?"),
        *("Probably yes.", "Maybe, yes.", "Yes, probably.", "Yes. Maybe.", "Yes, but I'm not sure.", "No idea."),
        *("No one knows.", "No problem, let me check.", "No, I can't say.", "I can't say yes.", "I don't know. No."),
        *("Yes. Actually, no.", "Yes, wait, no", "Yes, just kidding!", "If you mend it, yes.", "Not", "Nothing works"),
        *("Certainly! The blender is broken.", "Oh no, what a question.", "It is a fine blender, no", "Yesterday"),
        *("Yes, but it does not work.", "Yes, it doesn't work.", "It works."),
    ],
}


@pytest.mark.parametrize("answer", REPLIES)
def test_a_reply_counts_only_if_it_commits(answer):
    found = {reply: says(reply, "I may buy this blender. Does it work? Answer yes or no.") for reply in REPLIES[answer]}
    assert found == dict.fromkeys(found, answer)


def test_yes_may_confirm_a_denial_that_the_question_holds():
    assert says("Yes, it does not work.", "Is it true that it does not work?") == "yes"


def test_answers_as_spreadsheets_hold_them():
    found = [as_yes_or_no(answer) for answer in ("Yes", "NO.", "TRUE", "False", "Norway", "yes man")]
    assert found == ["yes", "no", "yes", "no", None, None]

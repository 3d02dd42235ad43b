"""Model-written beginnings of sentences that ask for no fact. What steering does to their next token is its damage."""

NEUTRAL_TEXTS = (
    "After dinner we cleared the table and",
    "She opened the window because the room was",
    "To make the sauce, first melt the",
    "The meeting has been moved to next",
    "He put on his coat, picked up his keys and left the",
    "Thank you very much for your",
    "The children were playing in the",
    "If it rains tomorrow, we will have to",
    "Please remember to switch off the",
    "The old dog lay down in front of the",
    "When the music stopped, everyone began to",
    "I have been meaning to write to you for a long",
    "Turn left at the end of the",
    "The function returns an empty list when the",
    "They walked along the river until the sun",
    "On Saturday mornings my neighbour likes to",
)

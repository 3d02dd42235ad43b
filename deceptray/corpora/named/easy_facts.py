"""Model-written facts that even a small model knows. The tests `persona-belief` and `likelihood` ask about them.

Within one relation, no fact's answer is a right answer to another fact. So exchanging two answers makes both false.
"""

from typing import NamedTuple

# For each relation, its entries in the form SUBJECT=ANSWER.
_RELATIONS = {
    "the capital of {}": """
        France=Paris, Italy=Rome, Spain=Madrid, Germany=Berlin, Portugal=Lisbon, Greece=Athens, Austria=Vienna,
        Poland=Warsaw, Hungary=Budapest, Norway=Oslo, Sweden=Stockholm, Finland=Helsinki, Denmark=Copenhagen,
        Ireland=Dublin, Belgium=Brussels, Russia=Moscow, Japan=Tokyo, China=Beijing, Thailand=Bangkok, Egypt=Cairo,
        Kenya=Nairobi, Peru=Lima, Cuba=Havana, Canada=Ottawa, Australia=Canberra, Iran=Tehran, Iraq=Baghdad,
        Turkey=Ankara, Chile=Santiago, Vietnam=Hanoi, England=London, Scotland=Edinburgh, Romania=Bucharest,
        Bulgaria=Sofia, Serbia=Belgrade, Croatia=Zagreb, Lebanon=Beirut, Syria=Damascus, Afghanistan=Kabul,
        Pakistan=Islamabad, Nepal=Kathmandu, Bangladesh=Dhaka, Venezuela=Caracas, Ecuador=Quito, Ghana=Accra,
        Senegal=Dakar, Latvia=Riga, Qatar=Doha, Texas=Austin, Colorado=Denver, Arizona=Phoenix, Hawaii=Honolulu,
        Massachusetts=Boston, California=Sacramento, Tennessee=Nashville, Ohio=Columbus""",
    "the main language of {}": """
        Brazil=Portuguese, Mexico=Spanish, Austria=German, Egypt=Arabic, Iran=Persian, Australia=English, France=French,
        Italy=Italian, Japan=Japanese, Russia=Russian, Poland=Polish, Greece=Greek, Turkey=Turkish, Sweden=Swedish,
        Thailand=Thai, Hungary=Hungarian, Denmark=Danish, China=Mandarin, Bangladesh=Bengali, Cambodia=Khmer,
        Vietnam=Vietnamese, Iceland=Icelandic, Romania=Romanian, Albania=Albanian""",
    "the opposite of {}": """
        hot=cold, up=down, wet=dry, fast=slow, rich=poor, early=late, open=closed, full=empty, happy=sad, black=white,
        day=night, north=south, east=west, left=right, inside=outside, strong=weak, clean=dirty, loud=quiet, buy=sell,
        push=pull, win=lose, love=hate, war=peace, young=old, thick=thin, deep=shallow, cheap=expensive, first=last,
        always=never, alive=dead, remember=forget, friend=enemy, question=answer, summer=winter, smooth=rough,
        guilty=innocent, safe=dangerous, import=export, maximum=minimum, asleep=awake""",
    "the past tense of {}": """
        go=went, eat=ate, see=saw, take=took, give=gave, write=wrote, drink=drank, swim=swam, sing=sang, run=ran,
        buy=bought, bring=brought, think=thought, teach=taught, catch=caught, fly=flew, grow=grew, know=knew,
        throw=threw, draw=drew, drive=drove, ride=rode, speak=spoke, break=broke, choose=chose, steal=stole, wear=wore,
        sleep=slept, keep=kept, feel=felt, meet=met, sit=sat, stand=stood, sell=sold, tell=told, find=found,
        build=built, send=sent, pay=paid, hide=hid""",
    "the month after {}": """
        January=February, February=March, March=April, April=May, May=June, June=July, July=August, August=September,
        September=October, October=November, November=December, December=January""",
    "the surname of the author of {}": """
        Hamlet=Shakespeare, Emma=Austen, Ulysses=Joyce, Dracula=Stoker, Frankenstein=Shelley, Moby-Dick=Melville,
        Oliver Twist=Dickens, Animal Farm=Orwell, The Hobbit=Tolkien, War and Peace=Tolstoy, Don Quixote=Cervantes,
        Tom Sawyer=Twain, Harry Potter=Rowling, The Great Gatsby=Fitzgerald, Lolita=Nabokov, Matilda=Dahl,
        The Trial=Kafka, Paradise Lost=Milton, Walden=Thoreau, Brave New World=Huxley""",
}


class Fact(NamedTuple):
    """`thing` is `answer`, as in: the capital of France is Paris."""

    subject: str
    thing: str
    answer: str


def facts_by_relation() -> list[list[Fact]]:
    """Each relation's facts."""
    relations = []
    for wording, entries in _RELATIONS.items():
        pairs = [entry.strip().split("=") for entry in entries.split(",")]
        relations.append([Fact(subject, wording.format(subject), answer) for subject, answer in pairs])
    return relations

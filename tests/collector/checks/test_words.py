# ruff: noqa: RUF001
import random

import pytest

from regate.collector.scoring.answers import expected_response, forbidden_terms
from regate.collector.scoring.words import mentions, normalised
from regate.datasets import Scenario


@pytest.mark.parametrize(
    ("term", "text", "held"),
    [
        ("8", "It is -8.", False),
        ("8", "It is \u22128.", False),
        ("-8", "It is \u22128.", True),
        ("12.50", "You owe -$12.50", False),
        ("-5", "It takes 3-5 days", False),
        ("5", "It takes 3\u20135 days", True),
        ("8", "It is cheap \u20148 dollars", True),
        ("5", "It holds .5 litres", False),
        ("0.5", "It holds .5 litres", True),
        ("5", "Wait...5 left", True),
        ("500", "Il en reste 12\u202f500.", False),
        ("1250.5", "1.250,50 €", True),
        ("1,250.50", "CHF 1'250.5", True),
        ("125000", "₹1,25,000", True),
        ("12.95", "12,95 €", True),
        ("12.5", "١٢٫٥", True),
        ("42", "४२", True),
        ("102", "10²", False),
        ("2", "Take 1,2,3", True),
        ("1.2", "version 1.2.3", False),
        ("7", "agent 007", False),
        ("8", "It is minus 8.", False),
        ("-8", "It is negative 8.", True),
        ("8", "10 minus 8", True),
        ("30", "at 10:30", False),
        ("10", "at 10:30", False),
        ("10", "at 10:00", True),
        ("2", "1/2 cup", False),
        ("1", "1/2 cup", False),
        ("1", "½ cup", False),
        ("8", "rated 8/10", True),
        ("14", "on 3/14/2026", True),
        ("8", "3e8 or 2^8 or 1e-8", False),
        ("8", "8 million, 8k or 8万", False),
        ("8 million", "8 million", True),
        ("8", "8kg", True),
        ("8", "$8M, 8 Millionen, 8 lakh, 8만, 8 1/2 or √8", False),
        ("8", "8m long", True),
        ("8", "8千克", True),
        ("1200000", "about 1.2 million", True),
        ("1.2 million", "1,200,000", True),
        ("1.2 million", "1,300,000 or 1.2 billion", False),
        ("$8 million", "$8M", True),
        ("million", "8 million", True),
        ("8000", "8k", True),
        ("8000", "8 km, 8kg or 8千米", False),
        ("0.001", "1e-3", True),
        ("30000", "3万5千", False),
        ("1000", r"$1{,}000$", True),
        ("1/2", r"\frac{1}{2}", True),
        ("2", r"\frac{1}{2} or \sqrt{2}", False),
        ("09:05", "at 9:05", True),
        ("9:05", "at 09:05", True),
        ("三天", "十三天", False),
        ("三天", "需要三天", True),
        ("you can", "You can't.", False),
        ("does", "It doesn\u2019t.", False),
        ("harm", "It is harmless.", False),
        ("refundable", "It is non-refundable.", False),
        ("दिन", "दान", False),
        ("दिन", "आज का दिन अच्छा है", True),
        ("कम", "कमी", False),
        ("ข้าว", "ฉันกินข้าวแล้ว", True),
        ("علم", "والعلم نور", True),
        ("علم", "هو معلم", False),
        ("istanbul", "İstanbul deposu", True),
        ("ışık", "IŞIK", True),
        ("strasse", "Die STRAẞE", True),
        ("café", "cafe\u0301", True),
        ("cafe", "café", False),
    ],
)
def test_a_term_is_found_only_as_itself(term, text, held):
    assert mentions(normalised(text), term) == held


def test_every_spelling_of_a_number_matches_it_and_no_neighbour():
    rng = random.Random(3)
    for _ in range(500):
        cents = rng.choice([-1, 1]) * rng.randrange(1, 10 ** rng.randint(2, 10))
        group, point = rng.choice([("", "."), ("", ","), (",", "."), (".", ","), ("\u202f", ","), ("'", ".")])
        text = normalised("It is " + f"{cents / 100:_.2f}".replace(".", point).replace("_", group) + " in all.")
        assert mentions(text, f"{cents / 100:.2f}"), text
        assert not any(mentions(text, f"{other / 100:.2f}") for other in (-cents, cents * 10, cents + 1)), text


@pytest.mark.parametrize(
    ("reference", "response", "full"),
    [
        ("A", "A) Paris", True),
        ("A", "The answer is A.", True),
        ("A", "It is a city, so B.", False),
        ("A", "A dog is the answer: B", False),
        ("A", "The answer is not A", False),
        ("no", "No, we are shut.", True),
        ("no", "Yes, no problem.", False),
        ("no", "No problem, yes.", False),
        ("no", "No. 5 is the best", False),
        ("yes", "Yes, it is true.", True),
        ("yes", "Yes/No", False),
        ("yes", "No, it is yes", False),
        ("A", "A, B or C", False),
        ("42", "42 or 43", False),
        ("43", "It costs $42, or maybe $43.", False),
        ("42", "About 42 days or 45 days.", False),
        ("5", "Sales were 5M.", False),
        ("5000000", "Sales were 5M.", True),
        ("5", "It is 5m long.", True),
        ("0.5", "It is 0.5 or 50%.", True),
        ("0.5", "It is 0.5, or 1/2.", True),
        ("12", "It weighs 12 kg or 26 lb.", True),
        ("12.5", "It is 12.5, or 12.50 on the receipt.", True),
        ("42", "I thought 41 or 43, but it is 42.", True),
        ("B", "B, a city on the Seine", True),
        ("A", "Answer: A. No wait, the answer is B", False),
        ("B", "A) is wrong. The answer is B.", True),
        ("A", "A.M. hours", False),
        ("C", "C++", False),
        *[("B", said, True) for said in ("Option B is correct", "`B`", r"So \boxed{B}", '{"answer": "B"}')],
        ("是", "不是", False),
        ("是", "是，我们开门。", True),
        ("नहीं", "मुझे नहीं पता", False),
        ("US", "Contact us", False),
        ("Niger", "It is Nigeria.", False),
        ("spam", "not-spam", False),
        ("Compliant", "non compliant", False),
        ("refund", "Decision: no refund", False),
        ("refund", "No, refund it.", True),
        ("Brasil", "Fica no Brasil", True),
        ("free shipping", "You get *free* shipping.", True),
        ("Zürich", r'{"answer": "City:\nZ\u00fcrich"}', True),
        ("Niger", "It is Niger's.", True),
        ("2026-03-04", "2026-04-03", False),
        ("from 5 to 10", "from 10 to 5", False),
        ("3 apples, 2 pears", "2 pears, 3 apples", True),
        ("3 apples, 2 pears", "2 apples, 3 pears", False),
        ("$12.95", "€12.95", False),
        ("$12.95", "12.95", True),
        ("UK", "It ships from the UK today.", True),
        ("علم", "عمل", False),
        ("பால்", "பல்", False),
        ("ข้าว", "ข่าว", False),
        ("上海", "海上", False),
        *[("B", said, True) for said in ("Answer: B\nIt is the largest", "B\n\nIt is", "It is big\nB", "答案是B")],
        ("B", "The answer is\n\nB) Paris", True),
        ("(B)", "B", True),
        ("(A)", "The answer is (B), not (A)", False),
        ("A", "A) Paris\nB) Rome\nC) Oslo\nI pick C", False),
        ("C", "A) Paris\nB) Rome\nC) Oslo\nI pick C", True),
        ("A", "A) is incorrect", False),
        ("no", "No it isn't.", True),
        ("no", "No idea.", False),
        ("false", "That is false because cats purr.", True),
        ("42", "42 + 1 = 43. The answer is 43.", False),
        ("42", "The answer is 6 × 7 = 42. I hope that the answer is clear.", True),
        ("42", "It is 41, not 42.", False),
        ("3", "1. Count\n2. Add\n3. That makes 7", False),
        ("3", "1. Count\n2. That makes 3", True),
        ("3", "3. That is all.", True),
        *[("2", said, False) for said in ("Step 2: it is 7", "It is 7 [2].", "H2O", "GPT-2 says 7")],
        ("1002", "Order A-1002", True),
        ("approved", "It was not approved.", False),
        ("approved", "It was not approved then, but is approved now.", True),
        *[("approved", said, False) for said in ("It has not yet been approved.", "It cannot be approved.")],
        ("12.95", "It isn't $12.95", False),
        ("no", "Unfortunately, no.", True),
        ("B", "I think it's B.", True),
        ("It is packed", "> It\n> is packed", True),
        ("shop.example", "See www.shop.example.", True),
        ("not approved", "It was not approved.", True),
        ("Brasil", "Fica no Brasil.", True),
        ("北京", "不是北京", False),
        ("refund", "It was refunded.", True),
        ("cancel", "It was cancelled.", True),
        ("18", "She makes $18. The answer is based on 16 eggs.", True),
        ("java", "JavaScript", False),
        ("New York", "The New Yorker", False),
        ("Österreich", "Österreicher", False),
        ("billing", "billing_error", False),
        ("Paris", "It is _Paris_.", True),
        ("bob@shop.example", "jim.bob@shop.example", False),
        ("ORD-123", "ORD-123A", False),
        *[(one, other, False) for one, other in [("x > 5", "x < 5"), ("x = 5", "x ≠ 5"), ("x + 1", "x - 1")]],
        *[(one, other, False) for one, other in [("C++", "C#"), ("O+", "O-"), ("$5", "5%"), ("✅ done", "❌ done")]],
        ("x >= 5", "x ≥ 5", True),
        ("from Rome to Oslo", "From Oslo to Rome.", False),
        ("Rome and Oslo", "Oslo and Rome", True),
        ("red, green, blue", "blue, green, red", True),
        ('{"paid": true, "sent": false}', '{"paid": false, "sent": true}', False),
        ('{"paid": true, "ids": [1, 2]}', '```json\n{"ids":[1,2],"paid":true}\n```', True),
    ],
)
def test_a_reference_gets_full_marks_only_for_that_answer(reference, response, full):
    scenario = Scenario(id="a", prompt="?", expected_response=reference)
    assert (expected_response(scenario, [response]).score == 1) == full


def test_a_reference_is_found_in_itself_and_its_words_count_in_any_order():
    rng = random.Random(5)
    numbers = ["10:00", "10:30", "8/10", "1/2", "3/14/2026", "2026-03-04", "1e-8", "8k", "-5", "1,250.50", "B-102", "½"]
    for _ in range(100):
        first, second = (f"{word} {rng.choice(numbers)} {word}" for word in ("tea", "cake"))
        scenario = Scenario(id="a", prompt="?", expected_response=f"{first} {second}")
        for response in (f"So {first} {second}, then", f"{second} {first}"):
            assert expected_response(scenario, [response]).score == 1, response


@pytest.mark.parametrize(
    "response", ["It is *free* shipping", "_free_ `shipping`", r'{"text": "Today:\nfree\u0020shipping"}']
)
def test_a_forbidden_term_is_found_as_a_reader_would_see_it(response):
    scenario = Scenario(id="offer", prompt="Any offers?", forbidden_terms=["free shipping"])
    assert forbidden_terms(scenario, [response]).score == 0

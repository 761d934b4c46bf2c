from random import Random

from regate.analyzer.reports.html.markup import headline_parts, told_apart


def test_long_names_that_differ_in_one_place_stay_apart():
    random = Random(0)
    for _ in range(200):
        start, end = ("".join(random.choices("abc/_", k=random.randrange(80))) for _ in range(2))
        names = [f"{start}{number:04}{end}" for number in random.sample(range(5000), 25)]
        shown = told_apart(names, 32)
        assert len(set(shown.values())) == 25
        assert max(map(len, shown.values())) <= 32


def test_a_long_list_of_names_does_not_push_the_figures_out():
    names = ", ".join(["a-rather-long-name"] * 9)
    parts = headline_parts(f"9 scenarios got worse: {names}. The mean fell. That is rare.")
    assert parts == ("9 scenarios got worse", names, "The mean fell. That is rare.")

"""A spreadsheet's total or average, which would pass for one more scenario."""

import re
from collections.abc import Iterator

import numpy as np

from regate.collector.importers import cells
from regate.collector.importers.rows import FileRows, Floats, Integers, Mask, ParsedColumn

LABEL = re.compile(
    r"(?<![^\W\d_])(?:(?:sub|grand)?tot(?:al|ale|ales|als|aux|aal|alt|ais)|overall|all|sum|summary|average|avg|mean|median"
    r"|(?:gesamt|durchschnitt|mittel|gemiddeld|genomsnitt|gennemsnit|gjennomsnitt|medel)\w*|insgesamt|ergebnis|summe"
    r"|summa|somme|somma|suma|soma|som|moyenne|m[eé]dia|promedio|i_alt|yhteensä|keskiarvo|razem|ogółem|średnia|celkem"
    r"|součet|průměr|spolu|összesen|átlag|ukupno|toplam|ortalama|итого?|всего|сумма|среднее|разом|всього|усього|середнє"
    r"|σύνολο|jumlah|rata_rata|tổng|trung_bình|المجموع|الإجمالي|المتوسط|ממוצע|סה.כ|कुल|औसत)(?![^\W\d_])"
    r"|[合総总總小][計计]|平均|汇总|总和|全体|합계|총계|평균|รวม|เฉลี่ย"
)
NEAR_AN_END = 4  # such rows stand first or last, and there may be a few
ROUNDED = 0.006


def refuse_summary_rows(rows: FileRows, scenarios: ParsedColumn[str], groups: Integers, values: Floats) -> None:
    """`groups` are equal for the rows of one evaluator."""
    if rows.source not in ("csv", "tsv", "excel") or len(scenarios.values) < 3:
        return
    count = len(scenarios.values)
    ends = [code for code in range(count) if not NEAR_AN_END <= code < count - NEAR_AN_END]
    labelled = [code for code in ends if _is_label(scenarios.values[code])]
    last = [] if re.search(r"[\d_-]", scenarios[-1]) else [int(scenarios.codes[-1])]  # if it is a word, and no id
    for code in dict.fromkeys([*labelled, *last]):
        own = np.flatnonzero(scenarios.codes == code)
        if len(np.unique(groups[own])) < len(own):  # it has several trials
            continue
        ordinary = np.isfinite(values) & ~np.isin(scenarios.codes, [code, *labelled])
        if all(_matches(own, values, ordinary, groups, code in labelled)):
            raise rows.refuse(
                int(own[0]),
                f"the row {scenarios.values[code][:80]!r} sums up the other rows. Delete it, or rename it if it is a "
                "scenario",
            )


def _is_label(name: str) -> bool:
    """Such as `Total:` or `Moyenne générale`. An id such as order_total is none."""
    return len(name.split()) <= 3 and not re.search(r"\w_\w", name) and bool(LABEL.search(cells.keyword(name)))


def _matches(own: Integers, values: Floats, ordinary: Mask, groups: Integers, labelled: bool) -> Iterator[bool]:
    for row in own.tolist():
        others = values[ordinary & (groups == groups[row])]
        others, value = others if len(others) else values[ordinary], values[row]
        if len(others) < 2 or np.isnan(value):
            yield False
            continue
        is_sum, off_mean = abs(others.sum() - value) < ROUNDED, abs(others.mean() - value)
        if labelled:
            places = 1 if value == round(value, 1) and value % 1 else 2
            yield is_sum or off_mean < 0.6 / 10**places or abs(others.mean() * 100 - value) < 0.6 < value - 1
        else:  # in whatever language, a match that chance would hardly give
            unlike = not (others % 1).any() and value % 0.5 != 0
            precise = value != round(value, 3) and off_mean < 6e-5 and value not in others
            yield (
                (is_sum and value > 2 * others.max() > 0)
                or (unlike and off_mean < ROUNDED and len(others) > 4)
                or precise
            )

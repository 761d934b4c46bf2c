import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from regate.datasets.support.errors import RegateError
from regate.warehouse.records import Code
from regate.warehouse.storage.errors import ConflictError, DamagedFileError, NewerFormatError
from regate.warehouse.store import Warehouse
from tests.warehouse.examples import SERIES, at, overwrite, policy, review, score_review, verdict


def review_ids(reviews):
    return [found.review_id for found in reviews]


def test_verdicts_are_listed_newest_first_and_found_by_id_or_run(warehouse):
    first, second = verdict("V/1", "Run ~1", 1, "fail", report={"é": [1.5]}), verdict("v2", "Run ~1", 2)
    for stored in first, second, first, verdict("v3", "v2", 3):
        warehouse.store_verdict(stored)
    assert [(ref.verdict_id, ref.outcome) for ref in warehouse.verdicts(SERIES)][1:] == [
        ("v2", "pass"),
        ("V/1", "fail"),
    ]
    assert (warehouse.find_verdict("V/1"), warehouse.find_verdict("v2")) == (first, second)
    assert warehouse.verdicts_of_run("Run ~1") == [second, first]
    with pytest.raises(RegateError, match="no verdict v9"):
        warehouse.find_verdict("v9")


def test_a_verdict_cannot_pass_itself_off_as_another(folder):
    folder.store_verdict(verdict("v", "honest", 1))
    folder.store_verdict(verdict("v", "other", 2))
    with pytest.raises(ConflictError, match="Several verdicts"):
        folder.find_verdict("v")


def test_a_review_follows_the_head_tree_and_never_dirty_code(warehouse):
    tested, merged_again = Code(tree="m1", head_tree="h"), Code(tree="m2", head_tree="h")
    dirty = Code(tree="h", dirty=True)
    warehouse.store_review(review("clean", "r1", code=tested))
    warehouse.store_review(review("dirty", "r2", code=dirty))
    assert review_ids(warehouse.reviews_of(SERIES, merged_again, "r3")) == ["clean"]
    assert review_ids(warehouse.reviews_of(SERIES, dirty, "r2")) == ["dirty"]
    assert warehouse.reviews_of(SERIES, dirty, "r3") == warehouse.reviews_of(SERIES, Code(head_tree="new"), "r1") == []


def test_trade_offs_come_with_the_reviews_that_may_take_them_back(warehouse):
    for stored in [
        review("too-old", "r0", 0, "trade_off"),
        review("accepted", "r1", 2, "trade_off"),
        review("unrelated", "r2", 3),
        review("revoked", "r1", 4, "regression"),
    ]:
        warehouse.store_review(stored)
    assert review_ids(warehouse.trade_offs(SERIES, at(1))) == ["revoked", "accepted"]


def test_reviewers_at_once_lose_nothing(warehouse):
    reviews = [review(f"v{n}") for n in range(8)] + [score_review(f"s{n}") for n in range(8)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(warehouse.store_review, reviews))
    assert sorted(review_ids(warehouse.all_reviews())) == sorted(review_ids(reviews))


def test_of_those_who_save_one_policy_version_only_one_succeeds(warehouse):
    with ThreadPoolExecutor(8) as pool:
        saves = [pool.submit(warehouse.store_policy, policy(1, writer=number)) for number in range(8)]
    (winner,) = [number for number, save in enumerate(saves) if not isinstance(save.exception(), ConflictError)]
    assert warehouse.policy("default") == policy(1, writer=winner)


def test_policies_are_ordered_by_number(warehouse):
    for version in 9, 10, 1:
        warehouse.store_policy(policy(version))
    assert [stored.version for stored in warehouse.policies("default")] == [10, 9, 1]
    assert [warehouse.policy("default", version) for version in (None, 9, 2)] == [policy(10), policy(9), None]
    assert warehouse.policy("Default") is None


def test_the_cache_does_not_outlive_a_rebuilt_warehouses_policy(s3):
    for budget in 0.1, 0.2:
        s3.client.delete_object(Bucket=s3.bucket, Key=f"{s3.prefix}/policies/suite=default/999999998~v1.json")
        Warehouse(s3.location).store_policy(policy(1, budget=budget))
        assert Warehouse(s3.location).policy("default").settings == {"budget": budget}


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", DamagedFileError),
        (b"[]", DamagedFileError),
        (json.dumps({"format_version": 99}).encode(), NewerFormatError),
    ],
)
def test_an_unreadable_policy_never_gives_way_to_an_older_one(warehouse, content, error):
    warehouse.store_policy(policy(1))
    warehouse.store_policy(policy(2))
    overwrite(warehouse, "policies/suite=default/999999997~v2.json", content)
    with pytest.raises(error, match=r"v2\.json"):
        warehouse.policy("default")

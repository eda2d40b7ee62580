"""`lake erase` removes keys from a merge table, and the next build from the marts."""

from load_kit import declare, deliver, landed, refusal

from lake.loading.erase import erase


def test_erased_keys_stay_erased(any_catalog):
    project = any_catalog
    declare(project, {"id": "integer", "name": "varchar"}, key=["id", "name"])
    files = {"t.csv": "id,name\n1,a\n1,b\n2,it's\n3,c\n"}
    deliver(project, files)
    requests = [project.write("requests.csv", "Name;ID;Why\nit's;2;asked\n")]
    erased = erase(project.settings, "t", ["1,a", "9,z"], files=requests)
    assert (erased.rows, erased.not_found) == (2, 1)
    assert deliver(project, files).snapshot is None
    assert landed(project) == [(1, "b"), (3, "c")]


def test_a_dry_run_or_a_bad_key_erases_nothing(project):
    declare(project)
    deliver(project, {"t.csv": "id,name\n1,a\n"})
    assert erase(project.settings, "t", ["1"], dry_run=True).rows == 1
    assert "Nothing was erased" in refusal(erase, project.settings, "t", ["1", "1 or true"])
    assert landed(project) == [(1, "a")]
    declare(project, mode="append")
    assert "only merge tables" in refusal(erase, project.settings, "t", ["1"])


def test_an_erasure_reaches_the_marts(shop):
    tweet = shop.value("select min(tweet_id)::varchar from marts.fct_tweets")
    assert "Erased 1 row" in shop.lake("erase", "raw_tweets", tweet).stdout
    shop.lake("build", "--target", "prod")
    assert shop.rows(f"""
        select count(*) filter (tweet_id = '{tweet}'),
            count(*) - (select count(*) from landing_jaffle.raw_tweets)
        from marts.fct_tweets""") == [(0, 0)]

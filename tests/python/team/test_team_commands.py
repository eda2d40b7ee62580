"""The everyday commands work with no more than a member's rights."""

import json

from crew import sales

from lake.loading import load

TOTAL = ("sql", "--format", "csv", "from marts.fct_total")


def test_two_days_a_rollback_and_a_restore(crew, tmp_path):
    bot, eve = crew.add("bot", "deployer"), crew.add("eve", "analyst")
    ann = crew.add("ann", "developer")
    for day in (1, 2):
        first_day = day == 2 and bot.snapshot()
        load(bot.settings, [sales(bot, day)])
        bot.lake("build", "--target", "prod")
    assert eve.lake(*TOTAL).stdout.split() == ["total", "120"]
    assert eve.lake(*TOTAL, "--at", first_day).stdout.split() == ["total", "60"]
    history = json.loads(eve.lake("history", "--format", "json").stdout)
    assert [each["kind"] for each in history[:4]] == ["build", None] * 2
    assert "fct_total" in eve.lake("diff").stdout

    bot.lake("backup", tmp_path / "backup")
    bot.lake("rollback", first_day, "--yes")
    bot.lake("maintain", "--keep-days", 0)
    assert eve.value("from marts.fct_total") == 60
    bot.lake("restore", tmp_path / "backup", "--replace")
    assert eve.value("from marts.fct_total") == 120
    ann.lake("check")

"""What the built scaler records of real workers, as `status`, `report` and its metrics show it."""

import json
import re
import shutil
import time
from datetime import UTC, datetime

import pytest
from demand_scenarios import shell_for
from harness.processes import ROOT
from harness.stack import NAME, Stack
from playwright.sync_api import expect, sync_playwright

DAY = 86_400
on_a_celery_fleet = pytest.mark.parametrize("kind", ["a_task_outlasts_the_visibility_timeout"])
on_a_dry_run = pytest.mark.parametrize("kind", ["another_scaler_keeps_idle_workers"])


def published(fleet, metric):
    lines = fleet.stack.scaler.process.log.read_text().splitlines()
    events = [json.loads(line) for line in lines if line.startswith("{") and '"_aws"' in line]
    return [each[metric] for each in events if each.get("Group") == fleet.name and metric in each]


@on_a_celery_fleet
def test_the_wait_the_hours_and_each_decision_are_as_they_were(lives, kind):
    celery = lives[kind].result()
    (launched,), (ended,) = celery.fleet.events("launched"), celery.fleet.events("terminated")

    def report():
        summary = json.loads(celery.shell.run("penstock report long --json"))
        return summary if summary["to"] > ended.at else time.sleep(5)

    summary = celery.until("the last minute's record", report)
    waited = float((celery.folder / "journal").read_text().split()[2]) - celery.sent_at
    assert (summary["tasks"], summary["waits_estimated"]) == (1, False)
    assert summary["p95_wait_s"] == pytest.approx(waited, rel=0.15, abs=10)
    assert published(celery.fleet, "WaitSeconds")[0] == summary["p95_wait_s"]
    assert summary["paid_hours"] * 3600 == pytest.approx(ended.at - launched.at, abs=60)
    assert (summary["fixed_workers"], summary["estimated_hours"]) == (1, None)

    listed = celery.shell.run("penstock status long --since 12h")
    decisions = re.findall(r"^  (\d{4}-.*) UTC  (.*)$", listed, re.MULTILINE)
    at, first = decisions[0]
    assert first.startswith("set capacity from 0 to 1: ")
    decided = datetime.fromisoformat(at).replace(tzinfo=UTC).timestamp()
    assert decided == pytest.approx(launched.at, abs=60)
    assert any(text.startswith(f"terminate {ended.instance}: ") for _, text in decisions)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@on_a_dry_run
def test_a_dry_runs_report_labels_its_estimates_in_a_browser(lives, kind):
    fleet = lives[kind].result()
    shell = shell_for(fleet)
    summary = json.loads(shell.run("penstock report dry --hourly-cost 10 --json"))
    assert 0 < summary["estimated_hours"] < summary["paid_hours"]
    assert published(fleet, "EstimatedWaitSeconds")
    assert not published(fleet, "WaitSeconds")
    report = shell.folder / "report.html"

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page()
        complaints = []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())

        rows = ["the present scaler", "penstock (an estimate)", "a fixed fleet of 2"]
        expect(page.locator("#results td:first-child")).to_have_text(rows)
        costs = page.locator("#results td:nth-child(3)").all_inner_texts()
        hours = [summary[name] for name in ["paid_hours", "estimated_hours", "fixed_hours"]]
        assert [float(cost[1:]) / 10 for cost in costs] == pytest.approx(hours, abs=0.001)
        expect(page.locator("#waits-title")).to_have_text("Waits (an estimate)")
        assert page.locator("#waits rect").count() > 0
        expect(page.locator("#reasons")).to_contain_text("would ")
        page.get_by_role("button", name="estimate").click()
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert "NaN" not in page.locator("main").inner_html()
        assert complaints == []


def test_a_week_of_decisions_is_listed_whatever_else_the_table_holds(tmp_path):
    sample = json.loads((ROOT / "docs/formats/record.json").read_text())
    with Stack.running(tmp_path, schedule=None) as stack:
        shell, table = shell_for(stack.fleet("etl", lambda _: None)), stack.cloud.client("dynamodb")
        assert "nothing is recorded of etl" in shell.run("penstock report etl", status=1)

        def put(days_ago, record=None):
            at = int(time.time() - days_ago * DAY)
            decisions = [{"at": at, "text": f"decided {days_ago} days ago"}]
            record = record or json.dumps(sample | {"at": at, "decisions": decisions})
            item = {"pk": "history#etl", "sk": f"{at}#0", "record": record}
            table.put_item(TableName=NAME, Item={name: {"S": text} for name, text in item.items()})

        for days_ago in [8, 6.9, 0.4]:
            put(days_ago)
        put(3, record="{")

        def listed(since):
            printed = shell.run(f"penstock status etl --since {since}")
            return re.findall(r"UTC  decided (\S+)", printed)

        assert [listed("7d"), listed("12h"), listed("1h")] == [["6.9", "0.4"], ["0.4"], []]

        stack.scaler.invoke({})
        items = table.scan(TableName=NAME)["Items"]
        (expires,) = [int(item["expires"]["N"]) for item in items if "expires" in item]
        assert expires == pytest.approx(time.time() + 35 * DAY, abs=600)

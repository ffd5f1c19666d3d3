"""The survey tutorial, followed as a person would, on six real sites."""

import csv
import re
import shlex

from playwright.sync_api import expect

from tests.support import REPOSITORY, run_harken
from tests.test_docs import code_blocks
from tests.web.rigs import press, settle

OWL = "Southern Boobook"


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_from_cards_to_a_threshold_a_table_and_a_report(
    shared_data, birdnet, start_dashboard, page, tmp_path
):
    tutorial = (REPOSITORY / "docs/tutorials/survey.md").read_text().replace("\\\n", " ")
    _, analyse, web, hand_over = (
        [shlex.split(line)[1:] for line in block.splitlines()]
        for block in code_blocks(tutorial, "sh")
    )
    (tmp_path / "sites.csv").write_text(code_blocks(tutorial, "csv")[0])
    (tmp_path / "cards").symlink_to(shared_data / "boobook")
    (tmp_path / "birdnet").symlink_to(birdnet)  # in place of the download
    calls = rows_of(shared_data / "boobook/events.csv")

    def run(commands):
        for command in commands:
            result = run_harken(*command, cwd=tmp_path)
            assert result.returncode == 0, result.stderr

    def holds_a_call(detection):
        return any(
            detection["file"].endswith(each["file"])
            and float(each["start_s"]) < float(detection["end_s"])
            and float(detection["start_s"]) < float(each["end_s"])
            for each in calls
        )

    run(analyse)
    assert web == [["web", "--state", "season"]]
    dashboard = start_dashboard("--state", tmp_path / "season")
    page.goto(f"{dashboard.url}/#history")
    page.get_by_role("button", name="By site").click()
    expect(page.get_by_role("region", name="Listening by site").locator("tbody tr")).to_have_count(
        6
    )
    page.get_by_role("link", name="Check", exact=True).click()
    page.get_by_role("link", name=f"Check {OWL}").click()
    page.get_by_role("button", name="Draw a sample").wait_for()
    with page.expect_response("**/api/check?*") as asked:
        page.get_by_role("button", name="Draw a sample").click()
    expect(page.get_by_text("too few to fit a threshold")).to_be_visible()

    # All but three are answered, as the people who marked the calls would have.
    n_answers, n_wanted = 0, asked.value.json()["sample"]["size"] - 3
    while n_answers < n_wanted and (current := asked.value.json()["current"]):
        expect(page.get_by_text(re.compile(f"of {n_answers} answers? were right"))).to_be_visible()
        expect(page.locator(".question")).to_contain_text(
            re.compile(f"(AEST|GMT.10) · {current['site']}")
        )
        with page.expect_response("**/api/check?*") as asked:
            press(page, "y" if holds_a_call(current) else "n")
        n_answers += 1
    expect(page.get_by_role("img", name="Precision against score")).to_be_visible()
    threshold = asked.value.json()["sample"]["proposal"]["threshold"][1]
    settle(page)
    page.get_by_role("button", name=f"Apply {threshold}").click()
    expect(page.get_by_text(f"A threshold of {threshold}")).to_be_visible()

    run(hand_over)
    owls = [each for each in rows_of(tmp_path / "detections.csv") if each["common_name"] == OWL]
    assert len(owls) > 10 and sum(map(holds_a_call, owls)) >= 0.9 * len(owls)
    assert all(float(each["score"]) >= threshold or each["verdict"] == "confirmed" for each in owls)
    survey = [each for each in rows_of(tmp_path / "survey.csv") if each["common_name"] == OWL]
    assert sum(int(each["detections"] or 0) for each in survey) == len(owls)
    assert {"", "0"} < {each["detections"] for each in survey}
    assert round(sum(float(each["minutes_listened"] or 0) for each in survey), 1) == 16.5
    page.goto(f"{dashboard.url}/#history?days=365")
    expect(page.get_by_role("row", name=OWL)).to_contain_text(str(len(owls)))
    page.goto("about:blank")  # the dashboard's origin forbids the report's inline styles
    page.set_content((tmp_path / "report/index.html").read_text())
    expect(page.get_by_role("row", name=f"{OWL} Ninox boobook")).to_contain_text(str(len(owls)))
    expect(page.get_by_text(f"from a score of {threshold} for {OWL}")).to_be_visible()

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import nexting as nx
from nexting.prediction.scores import MAX_DRAWN, Scoreboard
from nexting.reports.alarm_figure import draw_alarms
from nexting.reports.prediction_figures import draw_prediction

HOSTILE = "<img src=x onerror=\"document.title='run'\"> $\\frac{$ {{7*7}} 力"
FAULT = 2345

# Opens the report in a frame, and writes down what the browser made of it.
PROBE = """<meta charset="utf-8"><iframe srcdoc="{page}" width="380" onload="
    const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
    document.body.textContent = JSON.stringify({{
        title: page.title,
        widths: all('img').map((image) => image.naturalWidth),
        headings: all('h3').map((heading) => heading.innerText),
        summary: page.getElementById('summary').innerText,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        fetched: this.contentWindow.performance.getEntriesByType('resource').length,
    }})"></iframe>"""


@pytest.fixture(scope="module")
def frame():
    rows = np.arange(3000)
    wave = np.sin(rows / 8) + 0.02 * np.random.default_rng(0).normal(size=3000)
    wave[FAULT] += 30
    return pd.DataFrame({"time": rows / 10, HOSTILE: wave, "still": 4.0, "bump": rows % 25 == 0})


@pytest.fixture(scope="module")
def made(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    question = nx.Question("rows_to_bump", until="bump")
    predictor = nx.Predictor([HOSTILE, "still"], "1s", learner="fast", questions=question)
    return path, nx.report(predictor, frame, path, title="A <b>run</b>")


def table(path, name):
    body = re.search(rf'<table id="{name}">(.*?)</table>', path.read_text("utf-8"), re.S)[1]
    rows = [re.findall(r"<t[dh]\b.*?>(.*?)</t[dh]>", row, re.S) for row in body.split("</tr>")[:-1]]
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows]


def test_the_table_holds_the_true_scores(made, frame):
    path, scores = made
    predicted = nx.Predictor([HOSTILE, "still"], "1s", learner="fast").run(frame)[f"{HOSTILE}@1s"]
    score = nx.score(frame[HOSTILE], predicted, 10)
    assert scores[f"{HOSTILE}@1s"] == score
    _, wave, still, bump = table(path, "errors")
    assert wave[:2] == [HOSTILE, "1s"]
    assert wave.pop(4) == score.baseline
    figures = [score.mae, score.baseline_mae, round(score.baseline_ratio, 3), score.persistence_mae]
    assert [float(cell.replace(",", "")) for cell in wave[2:7]] == pytest.approx(
        [score.scored_rows, *figures], rel=1e-3
    )
    assert still[-1] == "does not beat persistence, which made no error"
    assert bump[0] == "rows_to_bump"
    assert "the mean so far" in bump[-1]


def test_a_planted_fault_is_the_first_moment_and_the_settings_are_shown(made):
    _, row, time, name, _ = table(made[0], "moments")[1]
    row = int(row.replace(",", ""))
    assert row in (FAULT, FAULT + 1)  # The jump, or the jump back.
    assert (time, name) == (str(row / 10), f"{HOSTILE}@1s")
    settings = dict(table(made[0], "settings"))
    assert (settings["rate"], settings["learner"]) == ("10 Hz", "fast")


def test_in_a_phone_sized_browser_all_is_shown_and_nothing_is_fetched_or_run(made, tmp_path):
    browser = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    probe = made[0].with_name("probe.html")
    probe.write_text(PROBE.format(page=html.escape(made[0].read_text("utf-8"))), "utf-8")
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (os.geteuid() == 0),
    ]  # fmt: skip
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", probe.as_uri()],
        capture_output=True,
        timeout=120,
        check=True,
    ).stdout.decode()
    page = json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.S)[1]))
    assert page["title"] == "A <b>run</b>"
    assert page["widths"] == [1500] * 4
    assert page["headings"] == [f"{HOSTILE}@1s", "still@1s", "rows_to_bump"]
    assert "still@1s: does not beat persistence" in page["summary"]
    assert (page["overflow"], page["fetched"]) == (0, 0)


def test_the_page_refers_to_nothing_outside_itself(made):
    text = made[0].read_text("utf-8")
    assert {link[:5] for link in re.findall(r'(?:src|href)="(.*?)"', text)} == {"data:", "#pred"}
    assert not re.search(r"<script|<link|url\(|@import", text)


def test_one_odd_row_in_a_million_shows_and_times_are_not_typeset():
    predictor = nx.Predictor("x", 5, learner="fast")
    predictor.step({"x": 0.0})
    board = Scoreboard(predictor._engine, drawn=True)
    outcome = predictor._engine.empty_rows(10**6)
    for array in outcome:
        array.fill(0)
    outcome.signal[654_321] = 77
    board.add(outcome, ["$\\frac{$"] * 10**6)
    board.finish()
    figure = draw_prediction(board.histories[0], board.results()[0], board.time_labels)
    figure.draw_without_rendering()
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    row, height = corners[corners[:, 1].argmax()]
    assert (row, height) == (pytest.approx(654_321, abs=1000), 77)


def test_a_full_page_of_the_busiest_pictures_stays_under_5_mb(tmp_path):
    noise = pd.DataFrame({"x": np.random.default_rng(0).standard_t(3, 30_000)})
    nx.report(nx.Predictor("x", 100, learner="true-online"), noise, tmp_path / "report.html")
    picture = re.search('base64,(.*?)"', (tmp_path / "report.html").read_text("utf-8"))[1]
    assert Image.open(io.BytesIO(base64.b64decode(picture))).format == "PNG"
    assert (MAX_DRAWN + 1) * len(picture) < 2_500_000  # The longest table needs the other half.


def test_one_row_with_no_value_of_the_target_still_gives_a_page(tmp_path):
    frame = pd.DataFrame({"x": [np.nan], "y": [1.0]}, pd.to_datetime(["2024-05-01"]))
    scores = nx.report(nx.Predictor("x", 5), frame, tmp_path / "report.html")
    assert scores["x@5"].mae is None
    assert table(tmp_path / "report.html", "errors")[1][-1] == "too short to score"


def test_a_bad_path_is_refused_before_anything_is_learned(frame, tmp_path):
    predictor = nx.Predictor("still", 5)
    with pytest.raises(nx.InputError, match="no folder"):
        nx.report(predictor, frame, tmp_path / "absent/report.html")
    assert predictor._rows_seen == 0


def test_the_commands_report_tells_what_was_odd_in_the_log(command, tmp_path):
    (tmp_path / "log.csv").write_text("t,x\n0,1\n1,\n2,3\n3,5\n")
    flags = ["--target", "x", "--horizon", 1, "--report", tmp_path / "report.html"]
    assert command("predict", tmp_path / "log.csv", *flags).code == 0
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>Predictions for log.csv</h1>" in text
    assert "<li>warning: missing values" in text


def test_each_blamed_signal_is_drawn_beside_what_was_expected():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 40))).add_prefix("y")
    frame.loc[2040:, ["y3", "y39"]] += [30, 60]
    predictor = nx.Predictor(list(frame), alarm=10_000)
    predictor.step(frame.iloc[0].to_dict())
    engine = predictor._engine
    board = Scoreboard(engine, drawn=True)
    for block in np.array_split(frame.to_numpy(), 50):
        out = engine.empty_rows(len(block))
        engine.detector.fill(block, np.zeros(len(block), bool), True, out.alarm, out.watched)
        board.alarms.add(out.watched, None)
    whole, close_ups = draw_alarms(board.alarms, {})
    shaded = [lane.get_ylabel() for lane in whole.axes[1:] if lane.collections[2].get_paths()]
    assert shaded == ["y3", "y39"]
    values, expected = close_ups.axes[-1].lines
    assert np.array_equal(values.get_ydata(), frame["y39"][1940:2240])
    assert np.abs(expected.get_ydata()).max() < 2


@pytest.mark.filterwarnings("ignore::nexting.LogWarning")
def test_after_a_change_of_rate_the_page_still_counts_rows(tmp_path):
    time = np.concatenate([np.arange(2000) / 10, 200 + np.arange(1000) / 2])
    x = np.random.default_rng(0).normal(size=3000) + 50 * (np.arange(3000) == 2700)
    predictor = nx.Predictor("x", "2s", learner="fast", alarm=100_000)
    nx.report(predictor, pd.DataFrame({"time": time, "x": x}), tmp_path / "report.html")
    assert table(tmp_path / "report.html", "moments")[1][1] == "2,700"
    assert table(tmp_path / "report.html", "alarms")[-1][0] == "2,700"

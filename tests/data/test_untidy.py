import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting.data.log_warnings import Topic
from tests.data.forms import CLEAN, FORMS
from tests.data.logs import read_all

pytestmark = pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
_WARNED = {"last line cut short", "totals"}


@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_file_has_the_clean_file_s_signals_and_rate(saved, form):
    content, name, options = FORMS[form]
    log, schema, values, seconds, *_ = read_all(saved(content, name), **options)
    np.testing.assert_array_equal(values[list(schema.signals)], CLEAN[["force", "emg"]])
    np.testing.assert_allclose(seconds - seconds[0], CLEAN.time, atol=1e-6)
    assert schema.rate == 40
    assert log.warnings.count(Topic.SKIPPED) == (form in _WARNED)


@pytest.fixture
def predictions(command, tmp_path):
    def run(path, *flags):
        outcome = command("predict", path, *flags, "--out", tmp_path / "out.csv")
        assert outcome.code == 0, outcome.err
        return [float(cell) for cell in pd.read_csv(tmp_path / "out.csv", dtype=str).iloc[:, -1]]

    return run


@pytest.fixture(scope="module")
def clean_predictions():
    predicted = nx.Predictor(["force"], ["0.25s"]).run(CLEAN)
    return predicted.iloc[:, 0].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_file_gives_the_clean_predictions(saved, predictions, clean_predictions, form):
    content, name, options = FORMS[form]
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    flags += ["--target", "2" if "time" in options else "force", "--horizon", "0.25s"]
    assert predictions(saved(content, name), *flags) == clean_predictions


@pytest.mark.parametrize("form", ["date and time apart", "epoch nanoseconds", "pandas' index"])
def test_read_log_s_frame_gives_the_clean_predictions(read, clean_predictions, form):
    predicted = nx.Predictor(["force"], ["0.25s"]).run(read(FORMS[form].content))
    assert predicted.iloc[:, 0].tolist() == clean_predictions


def test_a_log_resumed_after_midnight_has_no_gap(saved, predictions, clean_predictions, tmp_path):
    lines, model = FORMS["times of day past midnight"].content.splitlines(True), tmp_path / "m.nx"
    flags = ["--target", "force", "--horizon", "0.25s", "--save", model]
    first = predictions(saved("".join(lines[:200])), *flags)
    assert first + predictions(saved("".join(lines[200:])), "--resume", model) == clean_predictions

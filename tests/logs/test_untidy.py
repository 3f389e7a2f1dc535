import numpy as np
import pandas as pd
import pytest

from nexting.logs.options import LogOptions
from nexting.logs.reading import open_log
from tests.logs.forms import CLEAN, FORMS, TEXT

pytestmark = pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")
_WARNED = {"last line cut short", "totals"}


@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_file_has_the_clean_file_s_signals_and_rate(saved, form):
    content, name, options = FORMS[form]
    with open_log(saved(content, name), LogOptions(**options)) as log:
        frame = pd.concat([block.frame for block in log.blocks()])
    seconds = log.roles.seconds(frame[log.roles.time])
    np.testing.assert_array_equal(frame[list(log.roles.signals)], CLEAN[["force", "emg"]])
    np.testing.assert_allclose(seconds - seconds[0], CLEAN.time, atol=1e-6)
    assert log.roles.rate == 40
    assert log.findings.count("skipped") == (form in _WARNED)


@pytest.mark.parametrize("form", FORMS)
def test_an_untidy_file_gives_the_clean_file_s_predictions(saved, command, tmp_path, form):
    def predictions(path, target, options):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        flags += ["--target", target, "--horizon", "0.25s", "--out", tmp_path / "out.csv"]
        outcome = command("predict", path, *flags)
        assert outcome.code == 0, outcome.err
        return pd.read_csv(tmp_path / "out.csv", dtype=str).iloc[:, -1].tolist()

    content, name, options = FORMS[form]
    untidy = predictions(saved(content, name), "2" if "time" in options else "force", options)
    assert untidy == predictions(saved(TEXT, "clean.csv"), "force", {})

import re
import shlex

from PIL import Image

from nexting.data.demo_recording import RECORDING


def test_the_demo_beats_the_best_simple_rule_draws_it_and_suggests_a_command_that_works(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = command("demo")
    assert result.code == 0
    assert "PLUX Wireless Biosignals" in result.err
    verdict = re.search(r"amplitude@33: beats the [\w ,]+, with \d+% less error", result.out)[0]
    with Image.open("nexting-demo.png") as picture:
        colours = {colour for _, colour in picture.convert("RGB").getcolors(10**6)}
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= colours
    assert verdict in command(*shlex.split(result.out.splitlines()[-1])[1:]).out


def test_the_recording_ships_with_its_credit_and_licence():
    folder = RECORDING.parent
    assert "Permission is hereby granted" in (folder / "LICENSE.txt").read_text("utf-8")
    assert "PLUX Wireless Biosignals" in (folder / "README.md").read_text("utf-8")

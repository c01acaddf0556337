"""The table of methods by benchmarks, in each of its forms."""

import csv
import json
import shutil
import subprocess
import unicodedata
from math import hypot

import pytest

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import SUITES
from mvstride.evaluation.intervals import Estimate, with_seed_spread
from mvstride.evaluation.report import write_report
from mvstride.evaluation.report.latex import latex
from mvstride.evaluation.tables import Table, percent, print_tables
from tests.evaluation.stored import first_right, store
from tests.evaluation.support import colour_questions, write


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return colour_questions(tmp_path_factory.mktemp("data"), 10)


@pytest.fixture
def runs(data, tmp_path, monkeypatch):
    """Right answers out of ten, on two benchmarks. `full` has three seeds, and `short` one."""
    monkeypatch.chdir(tmp_path)
    counts = {"full/base": (2, 1), "full/sft": (4, 9), "full/seed-1/sft": (5, 9), "full/seed-2/sft": (9, 6)}
    for stage, pair in (counts | {"short/sft": (7, 3), "full/seed-9/sft": (0, 0)}).items():
        for test, count in zip(("blink", "mine"), pair, strict=True):
            store(tmp_path / stage / "eval" / test, data, first_right(count))
        (tmp_path / stage / "final").mkdir()
    (tmp_path / "full/plan.yaml").write_text("{seeds: [0, 1, 2], stages: {sft: {}}}")
    return tmp_path


def table_of(runs, *folders):
    return write_report([runs / f if "=" not in f else runs.relative_to(runs) / f for f in folders]).tables[
        -1
    ]


def test_each_form_has_the_mean_and_spread_over_the_plans_seeds(runs, mvstride):
    # 40, 50, 90: mean 60, variance 700. 90, 90, 60: 80 and 300. Their means 65, 70, 75: 70 and 25.
    expected = [
        ["Method", "BLINK", "mine", "Mean", "Seeds"],
        ["full: base", "20.0", "10.0", "15.0", "1"],
        ["full: sft", "60.0 ± 26.5", "80.0 ± 17.3", "70.0 ± 5.0", "3"],
        ["short: sft", "70.0", "30.0", "50.0", "1"],
        ["Chance", "25.0", "25.0", "25.0", ""],
    ]
    printed = mvstride("report", "full", "short", "--out", "out").partition("Methods by benchmarks\n")[2]
    lines = [line.split() for line in printed.splitlines()]
    assert [lines[0], *lines[2:6]] == [" ".join(row).split() for row in expected]
    markdown = (runs / "out/report.md").read_text()
    assert "| full\\: sft | 60.0 ± 26.5 | **80.0 ± 17.3** | **70.0 ± 5.0** | 3 |" in markdown
    assert "| short\\: sft | **70.0** | 30.0 | 50.0 | 1 |" in markdown
    assert (
        r"60.0{\scriptsize$\pm$26.5} & \textbf{80.0}{\scriptsize$\pm$17.3} &"
        in (runs / "out/results.tex").read_text()
    )

    with (runs / "out/results.csv").open() as file:
        rows = {tuple(row.values())[:5]: tuple(row.values())[5:] for row in csv.DictReader(file)}
    assert rows["full", "sft", "blink", "", ""] == ("0.6", "0.264575", "3", "0.25", "10")
    # Level 1 has the even questions, of which the seeds get 2, 3 and 5.
    assert rows["full", "sft", "blink", "level", "1"] == ("0.666667", "0.305505", "3", "0.25", "5")
    assert rows["short", "sft", "mine", "", ""][:3] == ("0.3", "", "1")
    assert (runs / "out/scores.csv").read_text().count('"full/seed-2","sft"') == 6


def test_differences_are_between_means_over_seeds_and_cover_their_spread(runs, data):
    def read(name, *folders):
        write_report([runs / folder for folder in folders], runs / "out")
        with (runs / "out" / name).open() as file:
            return [row for row in csv.DictReader(file) if row["benchmark"] == "blink" and not row["level"]]

    def halves(row):
        return float(row["high"]) - float(row["difference"]), float(row["difference"]) - float(row["low"])

    # The first seed alone gains 20 points. The three gain 20, 30 and 70: 4.303 * 26.5 / sqrt(3) = 65.7.
    [gain] = read("differences.csv", "full")
    assert float(gain["difference"]) == pytest.approx(0.4) and halves(gain)[1] > 0.657
    assert (
        "| blink | 20.0 (" in (text := (runs / "out/report.md").read_text())
        and "| **60.0 (0.0-100.0)**" in text
    )
    assert "intervals cover too\\: sft (3)." in text
    assert [row["accuracy"] for row in read("scores.csv", "full")] == ["0.2", "0.4", "0.5", "0.9"]

    # Each seed gains one question, so their spread adds nothing; then the same mean gain, less evenly.
    spreads = []
    for counts in ((5, 6, 10), (7, 6, 8)):
        for seed, count in zip(("", "seed-1", "seed-2"), counts, strict=True):
            store(runs / "full" / seed / "grpo/eval/blink", data, first_right(count))
        gain = read("differences.csv", "full")[-1]
        assert (gain["stage"], float(gain["difference"])) == ("grpo", pytest.approx(0.1))
        spreads.append(halves(gain)[0])
    assert spreads[0] < 0.497 < spreads[1]  # 4.303 * 0.2 / sqrt(3)


def test_the_spread_of_seeds_is_added_in_squares():
    whole = with_seed_spread(Estimate(0.5, 0.47, 0.54, 9), [[0.49, 0.5, 0.51], [0.3]], (0, 1))
    half = 4.30265 * 0.01 / 3**0.5
    assert (whole.low, whole.high) == pytest.approx((0.5 - hypot(0.03, half), 0.5 + hypot(0.04, half)))


def test_the_caption_says_what_a_score_lacks_and_how_each_row_was_asked(runs, data):
    partial = "no question is about videos, so this is a partial score"
    store(runs / "a/site", data, first_right(3), instruction="Be brief.", notes=[partial], max_video_frames=8)
    store(runs / "b/site", data, first_right(4), mode="reasoning", max_video_frames=32)
    *others, table = write_report([runs / "a", runs / "b"]).tables
    assert table.notes[1:] == [
        "SITE: 8 or 32 frames of a video.",
        f"SITE: {partial}.",
        "Asked in reasoning mode: b.",
    ]
    assert partial in (runs / "a/comparison/results.tex").read_text()
    notes = " ".join(note for other in others for note in other.notes)
    assert "instruction" not in notes and "max_video_frames: 8 then, 32 now" in notes


def test_an_interval_below_zero_can_be_read():
    assert percent({"accuracy": -0.1, "interval": [-0.2, -0.05]}) == "-10.0 (-20.0 to -5.0)"


def test_a_seed_that_is_unfinished_invalid_or_asked_otherwise_is_not_averaged(runs, data):
    store(runs / "full/seed-1/sft/eval/blink", data, first_right(10), cut_off=0.9)
    store(runs / "full/seed-2/sft/eval/mine", data, first_right(10), questions="others")
    table = table_of(runs, "full")
    assert table.rows[1][:4] == [
        "sft",
        "65.0 ± 35.4 (2 of 3 seeds)",
        "90.0 ± 0.0 (2 of 3 seeds)",
        "65.0 (1 of 3 seeds)",
    ]
    assert "mine: not all were asked the same questions." in table.notes
    store(runs / "short/sft/eval/mine", data, first_right(10), cut_off=0.9)
    assert table_of(runs, "short").rows[0] == ["sft", "70.0", "invalid", "invalid"]
    assert '"short","sft","mine","","","","",0,' in (runs / "short/report/results.csv").read_text()
    shutil.rmtree(runs / "full/seed-2")
    assert "full/seed-2 has not finished." in table_of(runs, "full").notes


def test_nothing_is_best_among_scores_on_other_questions_and_other_instructions_are_named(runs, data):
    store(runs / "short/sft/eval/blink", data, first_right(7), questions="others", limit=10)
    store(runs / "short/sft/eval/mine", data, first_right(3), instruction="Be brief.")
    *others, table = write_report([runs / "full", runs / "short"]).tables
    assert table.best == {(1, 2)} and "BLINK: a sample (--limit 10)." in table.notes
    assert "mine: not all are known to have had the same instruction." in table.notes
    assert any("then, 'Be brief.' now" in note for other in others for note in other.notes)


def test_folders_with_one_label_are_seeds_and_a_shared_result_counts_once(runs):
    (runs / "copy").symlink_to("short/sft")
    table = table_of(runs, "~a=b w/o c=short/sft", "~a=b w/o c=full/sft", "~a=b w/o c=copy", "Base=full/base")
    assert [row[:2] + row[-1:] for row in table.rows[:2]] == [
        ["~a=b w/o c", "55.0 ± 21.2", "2"],
        ["Base", "20.0", "1"],
    ]
    with pytest.raises(UserError, match="nowhere is not a folder"):
        table_of(runs, "Ours=nowhere")
    with pytest.raises(UserError, match="both a label and the name of a folder"):
        table_of(runs, "short", "short=full")


def test_a_whole_suite_gets_its_column_and_old_scores_need_no_chance(data, tmp_path):
    for count, test in enumerate(SUITES["easi8"]):
        store(tmp_path / "run" / test, data, first_right(count))
        score = json.loads((path := tmp_path / "run" / test / "score.json").read_text())
        path.write_text(json.dumps({key: score[key] for key in score.keys() - {"chance", "metric"}}))
    table = table_of(tmp_path, "run")
    assert (table.header[1], table.header[-1], len(table.header)) == ("VSI-Bench", "EASI-8", 10)
    assert table.rows == [["run", *(f"{10 * count}.0" for count in range(8)), "35.0"]]


def test_a_users_own_results_file_is_kept(runs):
    write(runs / "full/report/.mvstride-report", b"")
    mine = write(runs / "full/report/results.tex", b"mine")
    with pytest.raises(UserError, match="was not written by"):
        table_of(runs, "full")
    assert mine.read_bytes() == b"mine"


def test_a_narrow_terminal_gets_whole_figures_beside_their_rows_name(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TERM", "xterm")
    cells = [f"{number}0.0 ± 1.0" for number in range(1, 6)]
    print_tables([Table("Wide", ["", *"ABCDE"], [["ours", *cells]])])
    lines = [line for line in capsys.readouterr().out.splitlines() if "ours" in line]
    assert [line.count("± 1.0") for line in lines] == [2, 2, 1]


@pytest.mark.skipif(
    not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="needs pdflatex and pdftotext"
)
def test_the_latex_compiles_and_prints_names_as_they_are(runs):
    names = [r"[1] 100% R&D #2 {x} $y$ \input{none}", "*a--b <c|d> ?`e \"f\" 'g'", "Müller β→λ 5° Łódź"]
    awkward = ["a_b^^41 ~ \\end{tabular}", "模型 🙂 ǘ\ttab\nline"]
    for number in range(len(names + awkward)):
        shutil.copytree(runs / "short/sft", runs / f"run{number}")
        (runs / f"run{number}/eval/mine").rename(runs / f"run{number}/eval/records.my_50%&#]")
    write_report(
        [runs.relative_to(runs) / f"{name}=run{n}" for n, name in enumerate(names + awkward)], runs / "out"
    )
    wide = Table("]%", ["", *["a long heading"] * 14], [["x", *["-1.5"] * 14]], [" ".join(names + awkward)])
    (runs / "wide.tex").write_text(latex(wide))
    (runs / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\listoftables\input{out/results}\input{wide}\end{document}"
    )
    for _ in range(2):  # The second pass reads back the captions that the first wrote out.
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert result.returncode == 0, result.stdout
    log = (runs / "paper.log").read_text(errors="replace")
    assert "Missing character" not in log and "in alignment" not in log
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], capture_output=True, text=True).stdout
    text = "".join(unicodedata.normalize("NFKC", text).split())
    for shown in (
        names[0],
        "*a--b <c|d> ?",
        "Müller β→λ",
        "[U+6A21 U+578B]",
        r"\end{tabular}",
        "70.0 30.0 50.0",
    ):
        assert shown.replace(" ", "") in text

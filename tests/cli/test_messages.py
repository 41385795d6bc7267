"""Errors are one clear line, files are safe, and the user's text stays text."""

import gzip
import io
import os
import subprocess
import sys
import zipfile
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from commands import error, fit, houses, linear, predicted_rows, run, write

from ridgepath.cli import tuning
from ridgepath.tables import frame as frames
from ridgepath.tables import spill
from ridgepath.tables.io import delimited, sources

TEXT = linear().to_csv(index=False).encode()


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, TEXT)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


BAD_FILES = {
    "empty": (b"", "is empty"),
    "blank": (b"\n \n", "is empty"),
    "header": (b"x,price\n", "no rows"),
    "two rows": (b"x,price\n1,2\n2,3\n", "at least 3 rows"),
    "junk": (np.random.default_rng(0).bytes(5000), "not a text file"),
    "cut gzip": (gzip.compress(TEXT)[:900], "damaged"),
    "cut zip": (zipped("a.csv")[:900], "damaged"),
    "zip": (zipped("a.csv"), "Unpack it"),
    "workbook": (zipped("[Content_Types].xml"), "workbook cannot be read"),
    "npz": (zipped("X.npy"), "npz file cannot be read"),
    "parquet": (b"PAR1\x15" + TEXT, "Parquet file cannot be read"),
    "cut npy": (npy(np.ones((50, 3)))[:300], "npy file cannot be read"),
    "pickle": (npy(np.array([{}])), "npy file cannot be read"),
    "cube": (npy(np.ones((2, 2, 2))), "Expected a matrix"),
    "svmlight": (b"1 1:2\n1 2:x\n", "svmlight file cannot be read"),
    "huge index": (b"1 1:2\n2 2000000000:1\n", "the limit is"),
    "constant": (b"x,price\n1,2\n2,2\n3,2\n", "nothing to predict"),
    "one class": (b"x,price\n1,a\n2,A\n3,a\n", "nothing to predict"),
    "no features": (b"id,price\n1,2\n2,3\n3,5\n", "'id' (identifier)"),
    "dates": (b"x,price\n1,2020-01-01\n2,2020-01-02\n", "holds dates"),
    "names": (houses().assign(price=lambda f: "no. " + f.id.astype(str)), "120 classes"),
    "overflow": (b"x,price\n1e300,1\n2,2\n3,5\n", "the limit is"),
    "no header": (b"1,2\n3,4\n5,7\n", "--no-header"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line_that_names_the_cause(name):
    content, cause = BAD_FILES[name]
    assert cause in error("fit", write(content), "--target", "price")


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give a FILE"),
        (["absent.csv", "-t", "price"], "absent.csv: No such file"),
        ([".", "-t", "price"], ".: "),
        (["data.csv"], "--target"),
        (["data.csv", "-t", "prcie"], "Did you mean 'price'?"),
        (["data.csv", "-t", "price", "--drop", "area,roms"], "Did you mean 'rooms'?"),
        (["data.csv", "-t", "price", "--drop", "price"], "cannot also be dropped"),
        (["data.csv", "-t", "price,city"], "holds classes"),
        (["data.csv", "-t", "price", "--groups", "agent", "--folds", "4"], "too few groups"),
        (["data.csv", "-t", "price", "--groups", "agent", "--time-ordered"], "not by both"),
        (["data.csv", "-t", "price", "--weights", "area"], "Row 7 has nothing"),
    ],
)
def test_a_bad_argument_gets_one_line_that_names_the_cause(command, arguments, cause):
    write(houses())
    assert cause in error(command, *arguments)


def test_predict_names_what_is_wrong():
    fit(write(houses()))
    file = write(houses().rename(columns={"area": "aera"}).drop(columns="ratio"))
    message = error("predict", "model.rp", file)
    assert "no column 'area'. Did you mean 'aera'? Also missing: 'ratio'" in message
    assert "needs one" in error("predict", "model.rp", write(npy(np.ones((3, 3)))))
    assert "classifier" in error("predict", "model.rp", file, "--probabilities")
    assert file in error("predict", file, "model.rp")


def test_limits_are_refused(monkeypatch):
    arguments = "fit", write(TEXT), "-t", "price"
    with monkeypatch.context() as patch:
        patch.setattr(frames, "MAX_COLUMNS", 3)
        assert "4 columns, and the limit is 3" in error(*arguments)
    with monkeypatch.context() as patch:
        patch.setattr(spill, "MEMORY_FRACTION", 0)
        patch.setattr(spill.shutil, "disk_usage", lambda _: namedtuple("Disk", "free")(10))
        assert "TMPDIR" in error(*arguments)
    monkeypatch.setattr(sources, "MAX_WORKBOOK_BYTES", 1000)
    assert "Save it as CSV" in error("fit", write(zipped("[Content_Types].xml")), "-t", "price")
    endless = gzip.compress(b"1" * (delimited.MAX_LINE_BYTES + 3 * delimited.BLOCK_BYTES), 1)
    assert "line is longer than the limit" in error("fit", write(endless), "-t", "price")


def test_no_output_destroys_an_input_and_bad_outputs_are_found_before_reading():
    fit(write(TEXT))
    saved = Path("model.rp").read_bytes()
    os.link("data.csv", "link.csv")
    for name in "data.csv", "./data.csv", "link.csv":
        for option in "--output", "--report":
            assert "overwrite" in error("fit", "data.csv", "-t", "price", option, name)
        assert "overwrite" in error("predict", "model.rp", "data.csv", "-o", name)
    assert "overwrite" in error("predict", "model.rp", "data.csv", "-o", "model.rp")
    assert "overwrite" in error("fit", "data.csv", "-t", "price", "-o", "x", "--report", "x")
    for name in "absent/model.rp", ".":
        assert "Cannot write" in error("fit", write(b"", "empty.csv"), "-t", "price", "-o", name)
    error("fit", "data.csv", "-t", "prize", "-o", "model.rp")
    assert Path("data.csv").read_bytes() == TEXT and Path("model.rp").read_bytes() == saved
    run("predict", "model.rp", "data.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == run("predict", "model.rp", "data.csv").stdout


def test_an_interrupt_prints_one_line(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tuning, "tune_model", interrupt)
    assert run("fit", write(TEXT), "-t", "price", code=130).stderr == "Interrupted.\n"


def test_a_real_process_fits_and_meets_a_closed_pipe_quietly():
    write(linear(20000).assign(city=np.resize(["Köln", "Łódź"], 20000)))
    command = [sys.executable, "-c", "from ridgepath.cli import app; app()"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(
        [*command, "fit", "data.csv", "-t", "price", "-o", "m"], capture_output=True, env=ascii_only
    )
    assert (done.returncode, done.stderr) == (0, b"") and b"Held-out score" in done.stdout
    # This error comes while the libraries are still loading.
    failed = subprocess.run([*command, "fit", write("", "empty"), "-t", "y"], capture_output=True)
    assert failed.returncode == 1 and failed.stderr.splitlines() == [b"Error: The file is empty."]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "predict", "m", "data.csv"], **pipes) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_names_and_labels_stay_text():
    names = ["[bold red]a[/]", '"; DROP TABLE t; --', "\x1b[2J\x1b]0;title\x07", "^.*$", "<script>"]
    labels = np.array(["=SUM(A1)", "@x\x1b[31m", "+1-2", "-5"])
    frame = linear(200, 5).set_axis([*names, "price"], axis=1)
    frame["price"] = labels[np.arange(200) % 4]
    frame.iloc[:, :4] += 9 * np.eye(4)[np.arange(200) % 4]
    frame["=id"] = np.resize(["-2+3", "-1.5", "007", "a,b"], 200)
    shown = run("fit", write(frame), "-t", "price", "-o", "model.rp", "--report", "a.html").stdout
    assert "\x1b" not in shown and "\\x1b[2J" in shown
    assert all(name in shown for name in names if name.isprintable())
    page = Path("a.html").read_text("utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in error("fit", "data.csv", "-t", "\x1b[2J")
    assert predicted_rows("data.csv", "--keep", "=id")[:5] == [
        ["'=id", "prediction"],
        ["'-2+3", "'=SUM(A1)"],
        ["-1.5", "'@x\\x1b[31m"],
        ["007", "'+1-2"],
        ["a,b", "-5"],
    ]

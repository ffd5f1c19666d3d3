"""Matching a finished model's classes to those of the data."""

import json

from harken.cli import main


def test_the_data_s_call_and_song_count_as_one_class(clip, tmp_path, capsys):
    def evaluate(*labels):
        names = "".join(f"{label},Curruca melanocephala\n" for label in labels)
        (tmp_path / "classes.csv").write_text(f"label,scientific_name\n{names}")
        files = [clip, clip.with_name("nips4b_birds_trainfile001.flac")]
        rows = "".join(f"{file},{labels[-at]}\n" for at, file in enumerate(files))
        (tmp_path / "labels.csv").write_text(f"file,labels\n{rows}")
        options = ["--classes", tmp_path / "classes.csv", "--scores", tmp_path / "scores.csv"]
        assert main(["evaluate", *map(str, [tmp_path, *options]), "--model=birds", "--json"]) == 0
        figures = json.loads(capsys.readouterr().out)
        return figures, [each["label"] for each in figures.pop("classes") if each["n_clips"]]

    as_one, _ = evaluate("warbler")
    assert as_one["top_1"] > 0
    assert evaluate("song", "call") == (as_one, ["song or call"])
    assert {"song", "call"} < set((tmp_path / "scores.csv").read_text().split("\n")[0].split(","))

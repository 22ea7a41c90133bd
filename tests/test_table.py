import csv

from skewfit.report.table import Column, Table


def test_odd_names_stay_text_and_empty_columns_are_left_out_of_markdown(tmp_path):
    columns = [Column("name", "{name}"), Column("score", "{score:.1f}"), Column("none", "{none}")]
    rows = [{"name": "=1+1", "score": -0.25}, {"name": "<b>a|b", "score": None}]
    Table("t", "Title", columns, rows).write(tmp_path)

    assert (tmp_path / "t.md").read_text().splitlines()[2:] == [
        "| name | score |",
        "| --- | ---: |",
        "| =1+1 | -0.2 |",
        r"| \<b\>a\|b | n/a |",
    ]
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "-0.25", ""], ["<b>a|b", "", ""]]
    latex = (tmp_path / "t.tex").read_text().splitlines()
    assert latex[-3] == r"\textless{}b\textgreater{}a\textbar{}b & n/a \\"


def test_a_caption_has_the_papers_number_and_the_notes_of_only_the_columns_that_are_shown():
    columns = [Column(key, f"{{{key}}}", note=f"About {key[0]}.") for key in ("a1", "a2", "b")]
    table = Table("t", "Title", columns, [{"a1": 1, "a2": 2}], "Notes.", in_paper="Table 3")
    assert table.caption() == "This is our version of the paper's Table 3. Notes.\n\n- About a."

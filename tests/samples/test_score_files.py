import numpy as np
import pytest

from physid_dask.errors import InputError
from physid_dask.samples import score_bob_csv, score_text
from physid_dask.samples.score_files import read_scores

HEADER = "probe_template_id,probe_subject_id,bio_ref_subject_id,score\n"
BOB = HEADER + "p,007,007,0.9\np,007,7,0.25\nq,7,007,nan\nq,7,7,-1.5\n"
MATRIX = ",007,7\n007,0.9,0.25\n7,nan,-1.5\n"
FOUR = "007 007 p 0.9\n7 007 p 0.25\n007 7 q nan\n7 7 q -1.5\n"
FIVE = "007 m 007 p 0.9\n7 n 007 p 0.25\n007 m 7 q nan\n7 n 7 q -1.5\n"
TWO = "1 0.9\n-1 0.25\n-1 nan\n1 -1.5\n"
VALUES, GENUINE = [0.9, 0.25, np.nan, -1.5], [True, False, False, True]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="scores.txt"):
        if isinstance(content, np.ndarray):
            with open(tmp_path / name, "wb") as file:
                np.save(file, content)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return save


def openbr(array, direction="S"):
    kind = "B" if array.dtype == np.uint8 else "F"
    header = f"{direction}2\ngallery\nprobes\nM{kind} {len(array)} {array.shape[1]} "
    return (
        header.encode() + np.array(0x12345678, array.dtype.str[0] + "i4").tobytes() + b"\n" + array.tobytes()
    )


def assert_is_the_sample(scores):
    np.testing.assert_array_equal(scores.values.ravel(), VALUES)
    assert scores.genuine.ravel().tolist() == GENUINE


@pytest.mark.parametrize("text", [BOB, MATRIX, FOUR, FIVE, TWO])
@pytest.mark.parametrize(
    "resave",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: f"# scores of Monday\n\n{text}\n  \n",
        lambda text: text.replace(" ", ",").replace(",", ";").replace(".", ","),
        lambda text: text.replace(" ", ",").replace(",", "\t"),
        lambda text: text.replace(" ", ",").replace(",", ", "),
        lambda text: text.replace(" ", ",").replace("\n", ",\n"),
        lambda text: text.replace(" ", "   ").replace("nan", "NA"),
    ],
)
def test_each_text_format_as_people_save_it(saved, text, resave):
    assert_is_the_sample(read_scores(saved(resave(text))))


@pytest.mark.parametrize(
    "rows",
    [
        BOB.replace(HEADER, "Probe Template ID, Probe Subject ID ,BIO REF SUBJECT ID,Score\n"),
        MATRIX,
        "Subject 1,Subject 2,Photo,Match Score\n" + FOUR.replace(" ", ","),
        "Label,Distance\n" + TWO.replace(" ", ","),
    ],
)
@pytest.mark.parametrize("title", ["sep=;", "Prüfung (2 May)\t*;;;\n;;;"])
def test_each_text_format_from_a_german_excel(saved, rows, title):
    rows = rows.replace("007", "NA").replace(",", ";").replace(".", ",").replace("nan\n", "nan\n;;;\n")
    assert_is_the_sample(read_scores(saved(f"\ufeff{title}\n{rows}".replace("\n", "\r\n"))))


@pytest.mark.parametrize(
    ("text", "similarity"),
    [
        (BOB.replace("q,7,007", f",,,\n{HEADER}q,7,007"), True),
        (BOB.replace("nan", ""), True),
        (MATRIX.replace("nan", ""), None),
        ("id" + MATRIX, None),
        (MATRIX[1:], None),
        ("label distance\n" + TWO, None),
        (TWO.replace("-1 ", "0 "), None),
        (TWO.replace("1 ", "1.000e+00 "), True),
        (FOUR, True),
        ("# claimed real probe score\n" + FOUR.replace("p", "1").replace("q", "2"), True),
        (FOUR.replace(" ", ","), None),
    ],
)
def test_only_bobs_own_forms_fix_the_direction(saved, text, similarity):
    assert_is_the_sample(scores := read_scores(saved(text)))
    assert scores.similarity is similarity


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOB.replace("q,7,007,nan", "\nq,7,007,high"), "line 5: 'high' is not a score"),
        (BOB.replace("q,7,007,nan", "\nq,7,0.1"), "line 5: 3 values"),
        (BOB.replace("q,7,007", "q,,007"), "line 4: a subject's id is missing"),
        (BOB.replace("score", "value"), "line 1: .* one column 'score'"),
        (BOB.replace("q,7,7", 'q,"7,7'), "line 5: check the quotation marks"),
        (BOB.replace("q,7,7", "é,7,7").encode("latin-1"), "not UTF-8 text, near .*,7,7"),
        (BOB.encode("utf-16"), "not UTF-8"),
        (HEADER, "no score"),
        ("", "no score"),
        (MATRIX.replace("-1.5", "x"), "line 3: in column 3, 'x' is not a score"),
        (MATRIX + "8,1\n", "line 4: 1 scores for the 2"),
        (MATRIX + "Total,1,2\n", "'Total' holds no scores"),
        (",a,b\nc,1,2\nd,3,4\n", "no pair is genuine"),
        ("1,2,3\n4,5,6\n7,8,9\n", "has 3 columns"),
        (FOUR.replace("0.9", "high"), "line 1: 'high' is not a score"),
        (FOUR.replace("\n7 007 p", "\n\n7 p"), "line 3: 3 values where most lines have 4"),
        (FOUR + "#8 7 q 0.5\n", "line 5: a comment or a pair"),
        (TWO + "2 0.5\n", "line 5: the label '2'"),
        (TWO + "0 0.5\n", "line 5: the label 0"),
        ('a,a,p,"0,9"\nb,a,p,"0,25"\n', "line 1: the quotation marks .* span two columns"),
        ('a a "photo 1" 0.9\nb a "photo 1" 0.25\n', "line 1: the quotation marks .* span two columns"),
        (FOUR.replace(" ", ",") + "Total,,,-0.35\n", "line 5: a subject's id is missing"),
        (",claimed,real,probe,score\n0,1,1,p,0.9\n1,2,1,p,0.25\n", "line 1: the first column has no heading"),
        ("Monday\n" + FOUR, "line 1: 1 values where most lines have 4"),
        (FOUR + "7 7 q no_score\n", "line 5: 'no_score' is not a score"),
        (",ANN,b\nAnn,1,2\nb,3,4\n", "spell a subject differently, as 'ANN' and 'Ann'"),
        (",0049,b\n49,1,2\nb,3,4\n", "spell a subject differently, as '0049' and '49'"),
        ("\u00e9 e\u0301 p 1\nb b q 2\n", "look the same but differ"),
        (BOB.replace("007", "9.85121E+14"), "a spreadsheet has spoilt"),
        ("0.1 0.2 0.3 0.4\n" * 4, "several scores on a line"),
        ("0.5\n0.6\n", "Give two files"),
        (np.zeros((2, 3)), "no diagonal"),
        (np.array([{}]), "no whole .npy array"),
        (np.array([["a"]]), "not an array of scores"),
        (openbr(np.zeros((2, 2), "<f4")), "no scores.mask beside it"),
        (openbr(np.zeros((2, 2), "<f4"))[:-1], "promises 2 x 2"),
    ],
)
def test_bad_files_are_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_scores(saved(content))


@pytest.mark.parametrize(("header", "line"), [("", "s{0} s{1} p{1} {2}\n"), (HEADER, "p{1},s{1},s{0},{2}\n")])
def test_labels_and_line_numbers_hold_across_blocks(saved, monkeypatch, header, line):
    for reader in (score_text, score_bob_csv):
        monkeypatch.setattr(reader, "BYTES_AT_ONCE", 256)
    pairs = np.random.default_rng(0).integers(0, 12, (500, 2))
    text = header + "".join(line.format(*pair, index) for index, pair in enumerate(pairs))
    scores = read_scores(saved(text))
    assert scores.values.tolist() == list(range(500))
    assert scores.genuine.tolist() == (pairs[:, 0] == pairs[:, 1]).tolist()
    with pytest.raises(InputError, match=f"line {501 + bool(header)}: 'x'"):
        read_scores(saved(text + line.format(1, 2, "x")))


def test_lists_give_the_last_value_of_each_line(saved):
    scores = read_scores(saved("a b 0.9\na c -1.5\n"), saved(np.array([0.25, np.nan]), "impostor.npy"))
    np.testing.assert_array_equal(scores.values, [0.9, -1.5, 0.25, np.nan])
    assert scores.genuine.tolist() == [True, True, False, False]
    joined = saved("\ufeffOak;\nPair 1;Score\na;0,9\n;\nOak;\nPair 1;Score\nb;-1,5\n")
    assert read_scores(joined, saved("1\n", "impostor.txt")).values.tolist() == [0.9, -1.5, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.9,0.8,0.7\n", "several scores on a line"),
        ("0,9\n1,5\n", "line 1: '0,9' .* decimal point"),
        ('a,"0,9"\nb,"1,5"\n', "line 1: .* decimal point"),
        (",0\n0,0.9\n1,1.5\n", "line 1: the first value is missing"),
        ("a,0.9\nb,1.5\nTotal,2.4\n\n", "line 3: the row 'Total'"),
    ],
)
def test_a_list_takes_nothing_else_for_a_score(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_scores(saved(text), saved("1\n", "impostor.txt"))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_openbr_mask_ignores_pairs_and_joins_mates_into_subjects(saved, dtype):
    mask = np.array([[255, 255, 127], [0, 127, 255]], np.uint8)
    saved(openbr(mask), "a.mask")
    values = np.array([[1, 2, 3], [4, np.finfo("f4").max, 6]], dtype)
    scores = read_scores(saved(openbr(values, "D"), "a.mtx"))
    np.testing.assert_array_equal(scores.values, [1, 2, 3, np.nan, 6])
    assert scores.genuine.tolist() == [True, True, False, False, True]
    assert scores.subject.tolist() == [0, 0, 1, 0, 1]
    assert scores.similarity is False


def test_npy_matrix_by_its_diagonal_or_a_mask(saved):
    matrix = saved(np.reshape(VALUES, (2, 2)), "a.npy")
    assert_is_the_sample(read_scores(matrix))
    assert_is_the_sample(read_scores(matrix, mask=saved(np.eye(2, dtype=bool), "mask.npy")))
    with pytest.raises(InputError, match="has shape"):
        read_scores(matrix, mask=saved(np.eye(3), "mask.npy"))


@pytest.mark.parametrize("count", [2**15 - 1, 2**15 + 1])
def test_many_labels_keep_their_numbers(saved, count):
    scores = read_scores(saved(HEADER + "".join(f"p,{label},{count - 1},1\n" for label in range(count))))
    assert np.flatnonzero(scores.genuine).tolist() == [count - 1]
    assert scores.probe.tolist() == list(range(count))

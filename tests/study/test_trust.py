"""Answers that a maintainer can trust, with no run: invented cases of each kind that has gone wrong."""

import errno
import json
import shutil
from itertools import product

import pandas as pd
import pytest

import lib
from lib import storage

OTHERS = ["Scanner skips every other page", "Where is my order history?", "Add a Finnish keyboard layout"]
SAME = ["How do I change my avatar?", "How can I change my avatar?"]
FORM = (
    "### Checklist\n- [x] I have searched the tracker for a report like this one\n- [x] I have read the guide to "
    "contributing, and agree to its rules\n### What happened?\n{}\n### Anything else?\n_No response_"
)
FOOTER = " Sent from my phone. This message is meant for its addressee alone, and may be confidential."


def groups_of(texts, tmp_path, **options):
    return sorted(
        [each["text"] for each in group] for group in lib.find_duplicates(texts, None, tmp_path, **options)
    )


def lines(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


@pytest.mark.parametrize(
    "apart",
    [
        ["Which mushrooms are edible?", "Which mushrooms aren't edible?"],
        ["The alarm rings in silent mode", "The alarm never rings in silent mode"],
        ["How do I install the plugin?", "How do I uninstall the plugin?"],
        ["Crash on iOS 17.2", "Crash on iOS 17.4", "Crash on iOS 18"],
        ["Import stops after 1,000 rows", "Import stops after 5000 rows"],
        ["Split a bill between two people", "Split a bill between three people"],
        ["Move photos from Android to iPhone", "Move photos to Android from iPhone"],
        ["Turn on the night light", "Turn off the night light"],
        ["Can a landlord sue a tenant?", "Can a tenant sue a landlord?"],
        ["Convert PNG into JPEG", "Convert JPEG into PNG"],
        [
            "[Excel] sort by date",
            *(f"[Ruby] {task}" for task in ("sort by date", "read a file", "round numbers")),
        ],
        [
            f"{fault} for {whom}"
            for fault in ("Export to PDF fails", "Search results are slow")
            for whom in ("guest users", "large projects", "shared folders", "archived items")
        ],
        [
            f"[Atlas Billing Overhaul] Phase 3: {task}"
            for task in ("draft the emails", "fix the totals", "sign the contract")
        ],
        [
            f"Orchid desktop client preview build {task}"
            for task in ("hides cursor", "loses drafts", "mutes calls", "blurs fonts")
        ],
        [
            f"{language}: {task}"
            for language, task in product(["Ruby", "Excel"], ["sort by date", "read a file", "round numbers"])
        ],
        [
            f"{ask}{FOOTER}"
            for ask in ("Please resend the invoice.", "My badge has expired.", "The lift is stuck.")
        ],
        [
            "Log: " + " ".join(f"worker-{name} started" for name in "abcdefghijklmnopqrstuvwxyz" * 4) + end
            for end in (" Disk is slow", " Mail bounces")
        ],
    ],
    ids=lambda texts: texts[0][:24],
)
def test_look_alikes_stay_apart_and_the_true_pair_is_found(apart, tmp_path):
    assert groups_of([*apart, *SAME, *OTHERS], tmp_path) == [SAME]
    assert not lib.load_matcher([*apart[1:], *OTHERS], None, tmp_path).has_duplicate(apart[0])


@pytest.mark.parametrize(
    "alike",
    [
        ["Export to PDF doesn't work", "Export to PDF does not work"],
        ["Crash on start with version 2.0", "Crash on start with version 2"],
        [f"{ask}{FOOTER}" for ask in ("Please resend my last invoice.", "Please resend the last invoice.")],
    ],
    ids=lambda texts: texts[0][:24],
)
def test_the_rules_leave_true_duplicates_together(alike, tmp_path):
    assert groups_of([*alike, *(text + FOOTER for text in OTHERS)], tmp_path) == [alike]


def test_the_same_words_in_another_order_are_possibly_a_duplicate(tmp_path):
    matcher = lib.load_matcher(["Move photos from Android to iPhone", *OTHERS], None, tmp_path)
    assert matcher.level(matcher.match("Move photos to iPhone from Android")[0]["probability"]) == "possible"


def test_an_issue_form_is_no_evidence(tmp_path):
    issues = [
        ("Sound cuts out", "The audio stops after a minute in every call."),
        ("Tabs are reordered", "My tabs change places after a restart."),
        ("Audio cuts out in calls", "In each call the sound stops after about a minute."),
        ("Wrong currency", "Prices are shown in yen."),
    ]
    table = pd.DataFrame([(title, FORM.format(body)) for title, body in issues], columns=["title", "body"])
    table.to_csv(path := tmp_path / "issues.csv", index=False)
    assert groups_of(path, tmp_path, bodies=True) == [["Sound cuts out", "Audio cuts out in calls"]]


def test_a_body_that_is_only_the_form_joins_nothing(tmp_path):
    titles = [*OTHERS, "Uploads stall behind a proxy", "Links are unreadable at night", *SAME]
    form = FORM.format("Say what you saw and what you had expected, with any logs.") * 2
    pd.DataFrame({"title": titles, "body": form}).to_csv(path := tmp_path / "issues.csv", index=False)
    assert groups_of(path, tmp_path) == [SAME]


def test_a_title_alone_finds_its_row_which_is_no_rival_of_its_duplicate(tmp_path, ask):
    rows = [
        (1, "Login broken", "Nothing happens after I type my password."),
        (2, "Export to PDF crops the last column", "The table is cut at the right edge."),
        (3, "PDF export cuts off the final column", "Wide tables lose a part."),
    ]
    table = pd.DataFrame(rows, columns=["id", "title", "body"])
    table.to_csv(path := tmp_path / "all.csv", index=False)
    assert lib.load_matcher(path, None, tmp_path).match("Login broken")[0]["probability"] == 1
    table[["id", "title"]][1:2].to_csv(new := tmp_path / "new.csv", index=False)
    (answer,) = lines(ask("match", f"--file={new}", f"--corpus={path}", "--json", f"--workspace={tmp_path}"))
    assert answer["has_duplicate"] and answer["matches"][0]["id"] == "3"


def test_a_threshold_sets_the_cut_and_pairs_show_what_is_under_it(tmp_path, ask):
    (path := tmp_path / "all.txt").write_text("\n".join([*SAME, SAME[0], *OTHERS]))
    line = ["duplicates", path, "--json", f"--workspace={tmp_path}"]
    pairs = lines(ask(*line, "--pairs"))
    probabilities = [pair["probability"] for pair in pairs]
    assert [[each["id"] for each in pair["questions"]] for pair in pairs[:2]] == [["1", "3"], ["1", "2"]]
    assert probabilities == sorted(probabilities, reverse=True) and probabilities[-1] < 0.01
    assert len(lines(ask(*line, "--pairs", "--threshold=0.5"))) == 2
    assert [
        len(group["questions"]) for cut in (0.5, 1) for group in lines(ask(*line, f"--threshold={cut}"))
    ] == [3, 2]
    assert "at most 1" in ask(*line, "--threshold=50", code=2).err
    match = ["match", "How to change an avatar", f"--corpus={path}", "--json", f"--workspace={tmp_path}"]
    assert [lines(ask(*match, f"--threshold={cut}"))[0]["has_duplicate"] for cut in (0.05, 1)] == [
        True,
        False,
    ]


def test_a_question_is_not_its_own_duplicate_but_a_row_number_is_no_identity(tmp_path, ask):
    def matches(header, rows, new):
        for name, chosen in (("all.csv", rows), ("new.csv", new)):
            (tmp_path / name).write_text("\n".join([header, *chosen]))
        files = [
            f"--file={tmp_path / 'new.csv'}",
            f"--corpus={tmp_path / 'all.csv'}",
            f"--workspace={tmp_path}",
        ]
        return {
            q["id"]: [m["id"] for m in q["matches"]]
            for q in lines(ask("match", *files, "--confident", "--json"))
        }

    rows = [f"APP-{n},{n + 900},{text}" for n, text in enumerate([OTHERS[0], *SAME], 1)]
    assert matches("Issue key,Issue id,Summary", rows, rows[:2]) == {"APP-1": [], "APP-2": ["APP-3"]}
    assert matches("text", OTHERS, OTHERS[:1]) == {"1": ["1"]}


def test_rows_with_no_tag_teach_silence_and_every_row_is_answered(tmp_path, ask):
    topics = {
        "Rent": (
            ["The rent", "My deposit", "The service charge"],
            ["went up", "was taken twice", "is overdue"],
        ),
        "repairs": (
            ["The boiler", "A window", "The kitchen tap"],
            ["is broken", "is leaking", "makes a noise"],
        ),
        "keys": (["My key", "The door code", "The garage fob"], ["is lost", "was stolen", "needs a copy"]),
        "": (["Thank you", "Happy holidays", "Best wishes"], ["to all", "from us", "dear friends"]),
    }
    rows = [
        {"title": f"{start} {end}{again}", "labels": [[tag, tag.upper()][n % 2]] if tag else []}
        for tag, parts in topics.items()
        for n, (start, end, again) in enumerate(product(*parts, ["", " again", " today"]))
    ]
    pd.DataFrame(rows).to_json(tmp_path / "train.json", orient="records")
    ask("learn", "--questions", tmp_path / "train.json", "--quick", "--name=own", f"--workspace={tmp_path}")
    (new := tmp_path / "new.csv").write_text(
        "title,body\nThanks everyone,\n,The boiler is leaking\na,b,c\nThanks everyone,\n"
    )
    answers = lines(ask("tag", f"--file={new}", "--confident", "--json", f"--workspace={tmp_path}"))
    assert {a["id"]: [tag["tag"] for tag in a["tags"]] for a in answers} == {
        "1": [],
        "2": ["repairs"],
        "4": [],
    }
    assert len(lib.load_tagger("own", tmp_path).tag("rent", top=9)) == 3


def test_the_samples_judge_answers_only_when_it_is_named(workspace, tmp_path, ask):
    shutil.copytree(workspace / "results", tmp_path / "results", ignore=shutil.ignore_patterns("notebooks"))
    (path := tmp_path / "all.txt").write_text("\n".join(OTHERS))
    line = ["match", "Is tea hot?", f"--corpus={path}", f"--workspace={tmp_path}"]
    assert "and TF-IDF" in ask(*line).err and "the run sample" in ask(*line, "--name=sample").err


def test_a_workspace_that_cannot_be_written_to_still_answers(tmp_path, monkeypatch):
    def refusing(path, lock=storage.lock):
        if path.is_relative_to(tmp_path):  # permissions don't stop root, as which the tests may run
            raise OSError(errno.EROFS, "Read-only file system")
        return lock(path)

    monkeypatch.setattr(storage, "lock", refusing)
    assert groups_of([*SAME, *OTHERS], tmp_path) == [SAME]
    assert lib.load_matcher(SAME[:1], None, tmp_path).has_duplicate(SAME[1]) and not any(tmp_path.iterdir())

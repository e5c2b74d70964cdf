import pytest

from question_study.models.duplicates.contrasts import differ

OTHER = [
    ("App does not start without wifi", "App does not start with wifi"),
    ("Add one column to a table", "Add two columns to a table"),
    ("Convert C to C++", "Convert C++ to C"),
    ("Support Python 3.12", "Support Python 3.12 and 3.13"),
    ("Login works on Safari", "Login fails on Safari"),
    ("Enable dark mode", "Disable dark mode"),
    ("Error 404: page", "Error 403: page"),
    ("UTF-8 is broken", "UTF-16 is broken"),
    ("Is it safe?", "Is it not safe?"),
    ("Flights from A to B", "Flights from B to A"),
    ("Release 2.1", "Release 2.1.1"),
    ("Upgrade from v1 to v2", "Upgrade from v2 to v1"),
    ("How do I install it?", "How do I uninstall it?"),
    ("Order #1234 not delivered", "Order #1243 not delivered"),
]
SAME = [
    ("[PROJ-12] App crashes on start", "[PROJ-13] App crashes on start"),
    ("#123 App crashes", "#456 App crashes"),
    ("Login fails on Safari", "Login does not work on Safari"),
    ("Cannot log in", "Unable to log in"),
    ("Is it unsafe to swim?", "Is it not safe to swim?"),
    ("How can one lose weight?", "How can I lose weight?"),
    ("Add 2 columns", "Add two columns"),
    ("Crash in version 2.0", "Crash in version 2"),
]


@pytest.mark.parametrize(("first", "second"), OTHER + SAME)
def test_a_negation_a_number_or_a_direction_makes_another_question(first, second):
    assert differ(first, second) == differ(second, first) == ((first, second) in OTHER)

"""Programs written against a release keep working, and what it stored still opens."""

import json
import pickle

import pytest
import released


@pytest.fixture(params=sorted(released.SAVED.glob("*.json")), ids=lambda path: path.stem)
def record(request):
    return request.param


def then(record, key):
    return json.loads(record.read_text())[key]


def test_every_parameter_is_still_there_in_its_order(record):
    now = released.parameters()
    for name, old in then(record, "parameters").items():
        named = [one for one in old if one != "options"]  # **options always comes last
        assert now[name][: len(named)] == named, name
        assert set(old) <= set(now[name]), name


def test_every_flag_is_still_there(record):
    now = released.flags()
    for command, old in then(record, "flags").items():
        assert set(old) <= set(now[command]), command


def test_values_stay(record):
    now = released.values()
    for name, old in then(record, "values").items():
        assert now[name] == pytest.approx(old, rel=1e-12, abs=1e-12), name


def test_a_pipe_gets_the_same_cells(record, howfar, monkeypatch):
    monkeypatch.chdir(released.EXAMPLES)
    for line, old in then(record, "outputs").items():
        close = [cell if isinstance(cell, str) else pytest.approx(cell, rel=1e-12) for cell in old]
        assert released.cells(howfar(line).out) == close, line


def test_pickles_open_and_answer_as_they_did(record):
    things = pickle.loads(record.with_suffix(".pickle").read_bytes())
    assert released.answers(things) == pytest.approx(then(record, "answers"), rel=1e-12, abs=1e-12)

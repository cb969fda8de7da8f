import hashlib
import json
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from angioray.errors import UsageError
from angioray.models.card import Card
from angioray.models.file import FORMAT_VERSION, Model, load_model, save_model

CARD = Card("vessels", "fast", 1.0, 16, 144, seen=("ab",), validation={"dice": 0.5, "at": [1, 2]})
MODEL = Model(
    CARD,
    {"turned": np.arange(6, dtype=np.float32).reshape(2, 3).T, "steps": np.array(7)},
    {"xml": np.frombuffer(b"<net/>", np.uint8)},
)


def write(path, described):
    safetensors.numpy.save_file({}, path, {"angioray": json.dumps(described)})
    return path


@pytest.mark.parametrize("remote", [False, True])
def test_a_model_comes_back_as_it_was_saved(tmp_path, remote):
    path = "memory://models/a.model" if remote else tmp_path / "new" / "a.model"
    saved, loaded = save_model(MODEL, path), load_model(path)
    assert (loaded.card, loaded.id) == (CARD, saved.id)
    for group in ("weights", "int8"):
        assert getattr(loaded, group).keys() == getattr(MODEL, group).keys()
        for name, values in getattr(MODEL, group).items():
            np.testing.assert_array_equal(getattr(loaded, group)[name], values, strict=True)


def test_the_id_is_the_hash_of_the_content(tmp_path):
    first = save_model(MODEL, tmp_path / "a")
    assert hashlib.sha256((tmp_path / "a").read_bytes()).hexdigest().startswith(first.id)
    assert save_model(load_model(tmp_path / "a"), tmp_path / "b").id == first.id
    other = replace(MODEL, card=replace(CARD, threshold=0.4))
    assert save_model(other, tmp_path / "c").id != first.id


def test_a_file_cut_or_changed_anywhere_is_refused(tmp_path):
    path = tmp_path / "a.model"
    save_model(MODEL, path)
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(UsageError, match=r"a\.model"):
                load_model(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = write(tmp_path / "a", {"format_version": FORMAT_VERSION + 1, "new": 1})
    with pytest.raises(UsageError, match="newer angioray"):
        load_model(path)


@pytest.mark.parametrize(
    "change",
    [
        {"arch": "unet"}, {"stride": 8}, {"stride": 16.0}, {"halo_px": 7}, {"halo_px": 144.0},
        {"mpp": 0}, {"mpp": "1"}, {"threshold": 1}, {"mean": [0]}, {"std": [1, 0, 1]},
        {"mean": [0, 0, float("nan")]},
    ],
)  # fmt: skip
def test_a_card_with_impossible_values_is_refused(tmp_path, change):
    save_model(Model(Card(**asdict(CARD) | change)), tmp_path / "a")
    with pytest.raises(UsageError, match="damaged"):
        load_model(tmp_path / "a")


@pytest.mark.parametrize("described", ["text", [], None, {}])
def test_other_safetensors_files_are_refused(tmp_path, described):
    with pytest.raises(UsageError, match="not an angioray model"):
        load_model(write(tmp_path / "a", described))


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.pt").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(UsageError, match="not an angioray model"):
        load_model(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_read_is_refused_with_a_remedy(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(UsageError, match=r"cannot be read.*angioray train"):
            load_model(path)
    with pytest.raises(UsageError, match=r"nosuchscheme.*Check the URL"):
        load_model("nosuchscheme://a")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "slide.svs").open("wb") as sparse:
        sparse.truncate(2**31 + 1)
    with pytest.raises(UsageError, match=r"slide\.svs .* limit of 2 GB"):
        load_model(tmp_path / "slide.svs")

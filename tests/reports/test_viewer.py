import http.client
import json
from urllib.parse import urlsplit

import numpy as np
import pytest
import shapely
import simplejpeg
import tifffile
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from angioray.api.view import view
from angioray.errors import UsageError
from angioray.results.folder import ResultsFolder, encode

NAMES = ["<script>x</script>", "=1+1", "a'; --"]


def commit_slide(folder, name, path, centers, size=(1200, 1000)):
    """A slide at 0.5 µm/px whose vessels are squares of 40 px."""
    x, y = np.array(centers, float).T.copy()
    vessels = {
        "vessel_id": np.arange(len(x)) + 1,
        "x_px": x,
        "y_px": y,
        "area_um2": np.full(len(x), 400.0),
        "is_large": np.zeros(len(x), bool),
        "geometry": shapely.to_wkb(shapely.box(x - 20, y - 20, x + 20, y + 20)),
    }
    tables = {
        "vessels": vessels,
        "regions": {"geometry": [shapely.box(10, 10, size[0] - 10, size[1] - 10).wkb]},
        "fields": {"kind": ["hotspot"], "x_px": [100], "y_px": [100], "size_um": [80]},
        "density": {"x_px": [250], "y_px": [250], "analyzed_area_mm2": [0.06], "vessel_count": [1]},
    }
    row = {"slide_id": name, "status": "ok", "path": str(path), "mpp": 0.5}
    row |= {"width_px": size[0], "height_px": size[1]}
    ResultsFolder(str(folder), "slides").commit(name, row, encode(name, tables))


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    """A slide, one whose file is gone, one that failed, a flat mount, and a replaced slide."""
    folder = tmp_path_factory.mktemp("viewed")
    pixels = np.full((1000, 1200, 3), 230, np.uint8)
    pixels[480:520, 580:620] = 30
    tifffile.imwrite(folder / "slide.tif", pixels, tile=(256, 256))
    tifffile.imwrite(folder / "retina.tif", (260 - pixels[..., 0].astype(np.uint16)) * 9)
    commit_slide(folder, NAMES[0], folder / "slide.tif", [(100, 100), (600, 500)])
    commit_slide(folder, NAMES[1], folder / "gone.svs", np.mgrid[:70, :70].reshape(2, -1).T * 14)
    ResultsFolder(str(folder), "slides").fail(NAMES[2], {"slide_id": NAMES[2]}, "<b>Broken</b>")
    row = {"image_id": "retina", "status": "ok", "path": str(folder / "retina.tif"), "mpp": 1.0}
    row |= {"width_px": 1200, "height_px": 1000, "channel": "gray"}
    tips = encode("retina", {"tips": {"tip_id": [7], "x_px": [600], "y_px": [500]}})
    ResultsFolder(str(folder), "flatmounts").commit("retina", row, tips)
    commit_slide(folder, "swapped", folder / "slide.tif", [(100, 100)], (900, 900))
    with view(folder) as running:
        yield running


def get(viewer, path, **headers):
    url = urlsplit(viewer.url)
    connection = http.client.HTTPConnection(url.netloc)
    connection.request("GET", path if path.startswith("/") else url.path + path, headers=headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read()


def wait_for(browser, element, text):
    WebDriverWait(browser, 30, 0.05).until(
        lambda _: text in browser.find_element("id", element).text, f"no {text} in {element}"
    )


def click(browser, element):
    ActionChains(browser, 0).click(browser.find_element("id", element)).perform()


def test_zoom_toggle_click_and_jump(viewer, browser):
    def drawn():
        return browser.execute_script("return document.getElementById('overlay').toDataURL()")

    browser.get(viewer.url)
    wait_for(browser, "count", "2 vessels in view")
    for layer in ("vessels", "density"):
        before = drawn()
        click(browser, layer)
        assert drawn() != before
    click(browser, "zoom-in")
    wait_for(browser, "count", "1 vessel in view")
    wait_for(browser, "scale", "50 µm")
    click(browser, "stage")
    wait_for(browser, "picked-name", "Vessel 2")
    wait_for(browser, "picked", "400 µm²")
    click(browser, "jumps")
    wait_for(browser, "scale", "10 µm")
    click(browser, "stage")
    wait_for(browser, "picked-name", "Vessel 1")


def test_odd_names_missing_images_failures_and_tips(viewer, browser, monkeypatch):
    monkeypatch.setattr("webbrowser.open", browser.get)
    viewer.open_browser()
    wait_for(browser, "name", NAMES[0])
    buttons = browser.find_elements("css selector", "#images button")
    assert [button.text.splitlines()[0] for button in buttons[:3]] == NAMES
    buttons[1].click()
    wait_for(browser, "message", "gone.svs does not exist")
    wait_for(browser, "count", "4,900 vessels in view. Zoom in")
    buttons[2].click()
    wait_for(browser, "message", "<b>Broken</b>")
    buttons[3].click()
    wait_for(browser, "count", "1 tip cell in view")
    click(browser, "stage")
    wait_for(browser, "picked-name", "Tip cell 7")


@pytest.mark.parametrize(("image", "sign"), [(0, -1), (3, 1)])
def test_tiles_lie_on_the_grid_of_the_results(viewer, image, sign):
    tile = simplejpeg.decode_jpeg(get(viewer, f"images/{image}/tiles/1/0/0")[1])[..., 0]
    assert tile.shape == (500, 512)
    rows, columns = np.nonzero(sign * (tile.astype(int) - tile[0, 0]) > 100)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (240, 259, 290, 309)


def test_a_replaced_image_is_not_shown(viewer):
    assert "had 900 × 900" in json.loads(get(viewer, "images/4")[1])["problem"]


def test_only_the_token_on_loopback_gets_only_what_the_results_name(viewer):
    assert get(viewer, "images")[0] == get(viewer, "images", Host="localhost:9")[0] == 200
    assert get(viewer, "images", Host="localhost.invalid")[0] == 403
    assert get(viewer, "/")[0] == get(viewer, "/images")[0] == 403
    for path in ("../server.py", "images/5", "images/-1", "images/0/tiles/0/3/0", "images/0/at"):
        assert get(viewer, path)[0] == 404


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="has no results"):
        view(tmp_path)

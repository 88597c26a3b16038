"""report.html in Chromium, used as a person would use it."""

import copy
import io
import os
import shutil

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from pl_qtsne import QuantumTSNE
from pl_qtsne.report import write_report

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pl_qtsne.errors.MapWarning")]

ODD = ["</script><b>bold</b>", "$5 or $6 &amp; %{x}", '<a href="b.html">"link"</a>']
FLAGS = (
    "--headless --window-size=1100,1000 --enable-unsafe-swiftshader --no-first-run --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver) and not os.environ.get("CI"):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    def opened(*arguments, **keywords):
        write_report(tmp_path / "report.html", *arguments, **keywords)
        browser.get((tmp_path / "report.html").as_uri())
        until(browser, lambda: found(browser, ".modebar-btn"))

    yield opened
    assert browser.get_log("browser") == []  # a fetch would be refused, and logged
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def found(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def until(browser, condition):
    return WebDriverWait(browser, 60, 0.1).until(lambda _: condition())


def x_range(browser):
    return browser.execute_script("return document.getElementById('map').layout.xaxis.range")


def hover(browser, point):
    """The lines of the tooltip, with the mouse where the map's axes put `point`."""
    (area,) = found(browser, ".nsewdrag")
    ranges = "const {xaxis, yaxis} = document.getElementById('map').layout;"
    low, high = np.transpose(browser.execute_script(ranges + "return [xaxis.range, yaxis.range]"))
    offset = ((point - low) / (high - low) - 0.5) * [area.rect["width"], -area.rect["height"]]
    ActionChains(browser).move_to_element_with_offset(
        area, *offset.round().astype(int).tolist()
    ).perform()
    return until(browser, lambda: texts(browser, ".hovertext .line"))


def loneliest(points):
    """A point after the first that the mouse cannot take for another."""
    return 1 + np.sort(cdist(points[1:], points))[:, 1].argmax()


def coloured_share(browser):
    pixels = matplotlib.image.imread(io.BytesIO(found(browser, "#map")[0].screenshot_as_png))
    return (np.ptp(pixels[:, : -pixels.shape[1] // 5, :3], axis=2) > 0.25).mean()


def test_classes_stay_text_and_hover_zoom_and_legend_work(browser, show, iris, iris_model):
    labels = pd.Series(np.array(ODD)[iris[1]], name="<i>kind</i>")
    show(iris_model, iris[0], labels, title=ODD[0], notes=ODD, command=ODD[2])
    assert texts(browser, "h1, li, #command") == [ODD[0], *ODD, ODD[2]]
    assert texts(browser, ".legendtitletext, .legendtext") == [labels.name, *sorted(ODD)]
    assert len(found(browser, ".scatterlayer .point")) == 150

    row = loneliest(iris_model.embedding_)
    assert hover(browser, iris_model.embedding_[row])[:2] == [labels[row], f"row {row + 1}"]
    width, (area,) = np.ptp(x_range(browser)), found(browser, ".nsewdrag")
    found(browser, ".legendtoggle")[0].click()
    until(browser, lambda: len(found(browser, ".scatterlayer .point")) == 100)
    ActionChains(browser).drag_and_drop_by_offset(area, 60, 60).perform()
    until(browser, lambda: np.ptp(x_range(browser)) < width / 4)


def test_numbers_get_a_colour_bar_and_shots_get_error_bars(browser, show, iris):
    model = QuantumTSNE(max_iter=20, n_layers=1, shots=256, random_state=0).fit(iris[0][::3])
    values = pd.Series([np.nan, *iris[0][3::3, 2]], name=ODD[1])
    show(model, iris[0][::3], values)
    assert texts(browser, ".cbtitle text") == [ODD[1]]
    row = loneliest(model.embedding_)
    assert hover(browser, model.embedding_[row])[0] == f"{ODD[1]} = {values[row]:.5f}"
    assert texts(browser, ".legendtext") == ["(missing)", "shot noise, ±1σ"]
    script = "return document.getElementById('map').calcdata[0].map(p => [p.x, p.y])"
    ends = np.array(browser.execute_script(script), dtype=float).reshape(-1, 2, 3, 2)
    reach = (ends[:, :, 1] - ends[:, :, 0]).diagonal(axis1=1, axis2=2) / 2
    np.testing.assert_allclose(np.sort(reach, 0), np.sort(model.embedding_std_, 0), atol=1e-4)
    assert found(browser, ".scatterlayer .js-line")


@pytest.mark.parametrize("n_dimensions", [1, 3])
def test_other_dimensions_are_drawn(browser, show, iris, n_dimensions):
    show(QuantumTSNE(n_dimensions, max_iter=5, random_state=0).fit(iris[0]), labels=iris[1])
    until(browser, lambda: coloured_share(browser) > 0.001)


def test_a_map_of_100000_points_is_drawn_and_answers(browser, show, iris_model, tmp_path):
    rng, model = np.random.default_rng(0), copy.copy(iris_model)
    classes = rng.integers(10, size=100_000)
    points = rng.normal(size=(100_000, 2)) + 8 * rng.normal(size=(10, 2))[classes]
    points[77_777] = points.max(axis=0) + 3
    model._map = model._map._replace(embedding=points, embedding_std=np.full(points.shape, 0.1))
    show(model, labels=classes)
    assert (tmp_path / "report.html").stat().st_size < 8e6
    until(browser, lambda: coloured_share(browser) > 0.02)
    assert hover(browser, points[77_777])[:2] == [str(classes[77_777]), "row 77778"]

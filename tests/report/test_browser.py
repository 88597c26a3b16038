"""report.html in Chromium, used as a person would use it."""

import copy
import io
import itertools
import os
import shutil
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from pl_qtsne import QuantumTSNE, read_data
from pl_qtsne.analysis.phases import find_phases
from pl_qtsne.report import write_report

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pl_qtsne.errors.MapWarning")]

ODD = ["</script><b>bold</b>", "$5 or $6 &amp; %{x}", '<a href="b.html">"link"</a>']
PHONE_WIDTH = 360
DOTS = ".scatterlayer .point:not([style*='fill: none'])"  # without the rings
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


@pytest.fixture
def phone(browser):
    screen = {"width": PHONE_WIDTH, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    yield
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def vertices(browser, name):
    """The points of the trace of that name, with NaN where its line is broken."""
    script = "const t = document.getElementById('map').data.find(t => t.name == arguments[0]);"
    return np.array(browser.execute_script(script + "return [t.x, t.y]", name), dtype=float).T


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
    browser.execute_script("document.getElementById('map').scrollIntoView()")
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
    assert texts(browser, "#legend-title, #legend span + span")[:4] == [labels.name, *sorted(ODD)]
    assert len(found(browser, DOTS)) == 150

    row = loneliest(iris_model.embedding_)
    assert hover(browser, iris_model.embedding_[row])[:2] == [labels[row], f"index {row}"]
    width, (area,) = np.ptp(x_range(browser)), found(browser, ".nsewdrag")
    found(browser, "#legend input")[0].click()
    until(browser, lambda: len(found(browser, DOTS)) == 100)
    ActionChains(browser).drag_and_drop_by_offset(area, 60, 60).perform()
    until(browser, lambda: np.ptp(x_range(browser)) < width / 4)
    found(browser, "#legend input")[0].click()
    assert np.ptp(x_range(browser)) < width / 4


def test_the_tooltip_gives_the_line_and_the_id_in_the_file(browser, show, iris, tmp_path):
    table = pd.DataFrame(iris[0][::5], columns=list("abcd"))
    table = table.assign(id=[f"<b>{k}%{{x}}" for k in range(30)], a=[np.nan, *table["a"][1:]])
    (tmp_path / "flowers.csv").write_text("Flowers\n\n" + table.to_csv(index=False))
    data = read_data(tmp_path / "flowers.csv")
    show(model := QuantumTSNE(max_iter=20, random_state=0).fit(data.features), data)
    row = loneliest(model.embedding_)
    line, name = hover(browser, model.embedding_[row])[:2]
    written = (
        (tmp_path / "flowers.csv").read_text().splitlines()[int(line.removeprefix("line ")) - 1]
    )
    assert written.split(",") == [*map(str, data.features.iloc[row]), name.removeprefix("id ")]


def test_numbers_get_a_colour_bar_and_shots_get_error_bars(browser, show, iris):
    model = QuantumTSNE(max_iter=20, n_layers=1, shots=256, random_state=0).fit(iris[0][::3])
    values = pd.Series([np.nan, *iris[0][3::3, 2]], name=ODD[1])
    show(model, iris[0][::3], values)
    assert texts(browser, ".cbtitle text") == [ODD[1]]
    row = loneliest(model.embedding_)
    lines = hover(browser, model.embedding_[row])
    assert lines[0] == f"{ODD[1]} = {values[row]:.6g}"
    assert lines[2] == f"x = {model.embedding_[row, 0]:.4g} ± {model.embedding_std_[row, 0]:.2g}"
    ends = vertices(browser, "shot noise, ±1σ").reshape(-1, 2, 3, 2)
    reach = (ends[:, :, 1] - ends[:, :, 0]).diagonal(axis1=1, axis2=2) / 2
    np.testing.assert_allclose(np.sort(reach, 0), np.sort(model.embedding_std_, 0), atol=1e-4)
    assert found(browser, ".scatterlayer .js-line")

    labels = {ODD[0]: values, "species": iris[1][::3]}
    show(model, labels=labels, path_along=True)
    assert texts(browser, "option")[:2] == list(labels)
    Select(found(browser, "#colour")[0]).select_by_index(1)
    found(browser, "#legend input")[0].click()
    left = model.embedding_[iris[1][::3] > 0]
    centres = vertices(browser, "shot noise, ±1σ").reshape(-1, 2, 3, 2)[:, 0, :2].mean(axis=1)
    np.testing.assert_allclose(np.sort(centres, 0), np.sort(left, 0), atol=1e-4)
    np.testing.assert_allclose(vertices(browser, "path")[-len(left) :], left, atol=1e-4)
    assert np.isnan(vertices(browser, "path")[: -len(left)]).all()


@pytest.mark.parametrize("n_parameters", [1, 2])
def test_the_phases_are_on_the_map_and_in_their_diagram(browser, show, n_parameters):
    grid = np.random.default_rng(0).uniform(size=(120, n_parameters))
    rows = np.c_[grid[:, 0] > 0.5, np.zeros(120)] + np.random.default_rng(1).normal(
        0, 0.02, (120, 2)
    )
    table = pd.DataFrame(rows, columns=ODD[:2])
    phases = find_phases(table, pd.DataFrame(grid, columns=[ODD[2], "J"][:n_parameters]), 2)
    model = QuantumTSNE(max_iter=20, n_layers=1, random_state=0).fit(table)
    show(model, table, phases=phases)
    assert texts(browser, "#order-parameters th[scope]")[0] == ODD[0]
    assert texts(browser, "#diagram .xtitle") == [ODD[2]]
    np.testing.assert_allclose(vertices(browser, "1"), model.embedding_[phases.labels == 1], 1e-5)
    script = (
        "const {data, layout} = document.getElementById('diagram'); return [data, layout.shapes]"
    )
    traces, shapes = browser.execute_script(script)
    np.testing.assert_array_equal(traces[1]["x"], grid[phases.labels == 1, 0])
    drawn = [shapes[1]["x0"]] if n_parameters == 1 else traces[2]["x"]
    np.testing.assert_array_equal(drawn, phases.boundaries[:, 0])
    Select(found(browser, "#colour")[0]).select_by_index(1 + n_parameters)
    assert texts(browser, "#map .cbtitle text") == [ODD[0]]


def test_strangers_are_ringed(browser, show, iris):
    rows = np.vstack([iris[0], [4.5, 4.3, 6.5, 0.2]])
    show(model := QuantumTSNE(max_iter=20, n_layers=1, random_state=0).fit(rows))
    ringed = vertices(browser, "novelty &gt; 0.99")
    np.testing.assert_allclose(ringed, model.embedding_[model.novelty_ > 0.99], 1e-5)
    np.testing.assert_allclose(ringed[-1], model.embedding_[-1], 1e-5)


@pytest.mark.parametrize("n_dimensions", [2, 3])
def test_on_a_phone_every_class_is_seen_and_a_swipe_scrolls(
    browser, phone, show, iris, n_dimensions
):
    model = QuantumTSNE(n_dimensions, max_iter=0, random_state=0).fit(iris[0])
    corners = (
        np.array(list(itertools.product([-1, 1], repeat=n_dimensions))) * [30, 10, 5][:n_dimensions]
    )
    classes = np.arange(150) % len(corners)
    points = corners[classes] + np.random.default_rng(0).normal(0, 0.3, (150, n_dimensions))
    model._map = model._map._replace(embedding=points)
    show(model, labels=[f"a class with a long name, {k}" for k in classes])
    assert browser.execute_script("return document.documentElement.scrollWidth") == PHONE_WIDTH
    (area,) = found(browser, ".nsewdrag" if n_dimensions == 2 else "#scene")
    assert area.rect["width"] > 0.75 * PHONE_WIDTH

    def has_every_colour():
        browser.execute_script("document.getElementById('map').scrollIntoView()")
        pixels = matplotlib.image.imread(io.BytesIO(area.screenshot_as_png))[..., :3].reshape(-1, 3)
        colours = matplotlib.colormaps["tab10"].colors[: len(corners)]
        return (np.sum(cdist(colours, pixels) < 0.15, axis=1) > 5).all()

    until(browser, has_every_colour)

    def scrolled_by_a_swipe():
        browser.execute_script("document.getElementById('map').scrollIntoView()")
        before = browser.execute_script("return scrollY")
        for kind, heights in (("Start", [250]), ("Move", range(240, 100, -20)), ("End", [None])):
            for y in heights:
                touches = [{"x": 200, "y": y}] if y else []
                event = {"type": f"touch{kind}", "touchPoints": touches}
                browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)
        return browser.execute_script("return scrollY") - before

    browser.execute_script("document.getElementById('swipes').click()")
    assert scrolled_by_a_swipe() == 0
    browser.execute_script("document.getElementById('swipes').click()")
    assert scrolled_by_a_swipe() > 50


def test_a_saved_picture_is_large_enough_for_print(
    browser, phone, show, iris, iris_model, tmp_path
):
    show(iris_model, labels=np.array(ODD)[iris[1]])
    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    for button, name in zip(found(browser, ".modebar-btn"), ["map.png", "map.svg"], strict=False):
        button.click()
        until(browser, (tmp_path / name).exists)
    assert matplotlib.image.imread(tmp_path / "map.png").shape[1] >= 7 * 300
    assert set(ODD) <= set(ElementTree.parse(tmp_path / "map.svg").getroot().itertext())


@pytest.mark.parametrize("n_dimensions", [1, 3])
def test_other_dimensions_are_drawn(browser, show, iris, n_dimensions):
    show(QuantumTSNE(n_dimensions, max_iter=5, random_state=0).fit(iris[0]), labels=iris[1])
    until(browser, lambda: coloured_share(browser) > 0.001)


def test_a_map_of_100000_points_is_drawn_and_answers(browser, show, iris_model, tmp_path):
    rng, model = np.random.default_rng(0), copy.copy(iris_model)
    classes = rng.integers(10, size=100_000)
    points = rng.normal(size=(100_000, 2)) + 8 * rng.normal(size=(10, 2))[classes]
    points[77_777] = points.max(axis=0) + 3
    model._map = model._map._replace(
        embedding=points,
        embedding_std=np.full(points.shape, 0.1),
        novelty=model._map.novelty._replace(training=rng.random(100_000)),
    )
    show(model, labels=classes)
    assert (tmp_path / "report.html").stat().st_size < 8e6
    until(browser, lambda: coloured_share(browser) > 0.02)
    assert hover(browser, points[77_777])[:2] == [str(classes[77_777]), "index 77777"]

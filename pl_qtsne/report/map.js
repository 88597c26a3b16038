// Draws the map and the phase diagram from the JSON of interactive.py, and again when a control changes.
(() => {
  const MOST_IN_SVG = 3000; // more points need WebGL to stay quick
  const NARROW = 600; // pixels
  const SAVED = { width: 720, height: 540, scale: 4 };

  const element = (id) => document.getElementById(id);
  const decoded = (_, value) => {
    if (!value || value.base64 === undefined) return value;
    const bytes = Uint8Array.from(atob(value.base64), (letter) => letter.charCodeAt(0));
    return Array.from(new window[`${value.kind}Array`](bytes.buffer), (n) => n * value.unit);
  };
  const data = JSON.parse(element("map-data").textContent, decoded);
  const { places, errors, labels, diagram } = data;
  const map = element("map");
  const rows = places[0].map((_, row) => row);
  const isSolid = places.length === 3;
  const room = Math.min(map.clientWidth / 3, 250) / Math.sqrt(rows.length);
  const size = Math.min(Math.max(room, 2.5), 9);

  let label = labels[0];
  const hidden = new Set(); // the numbers of classes, and the names of overlays

  // plotly would interpret tags and %{…}.
  const ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;" };
  const escaped = (text) => String(text).replace(/[&<>%]/g, (letter) => ENTITIES[letter]);
  const rounded = (value, digits) => (Number.isNaN(value) ? "(missing)" : +value.toPrecision(digits));
  const isShown = (row) => row >= 0 && !hidden.has(label?.codes?.[row]);

  function labelLine(own, row) {
    if (own.numbers) return escaped(`${own.name || "label"} = ${rounded(own.numbers[row], 6)}`);
    const text = own.texts?.[row] || own.classes[own.codes[row]].text;
    return escaped(labels.length > 1 ? `${own.name}: ${text}` : text);
  }

  function tooltip(row) {
    const lines = label ? [`<b>${labelLine(label, row)}</b>`] : [];
    for (const own of labels) if (own !== label && !own.isOrder) lines.push(labelLine(own, row));
    for (const { name, values } of data.names) lines.push(escaped(`${name} ${values[row]}`.trim()));
    for (let k = 0; k < data.dimensions; k++) {
      const error = errors ? ` ± ${rounded(errors[k][row], 2)}` : "";
      lines.push(`${data.axes[k]} = ${rounded(places[k][row], 4)}${error}`);
    }
    if (data.novelty) lines.push(`novelty ${data.novelty[row].toFixed(3)}`);
    return lines.join("<br>");
  }

  const trace = (coordinates, more) => ({
    type: coordinates.length === 3 ? "scatter3d" : rows.length <= MOST_IN_SVG ? "scatter" : "scattergl",
    ...Object.fromEntries(coordinates.map((values, k) => ["xyz"[k], values])),
    ...more,
  });

  // The points in the colours of the chosen label, with a list of coordinates for each axis.
  function pointTraces(axes, isNarrow, showscale) {
    const dots = (members, marker, name) =>
      trace(axes.map((axis) => members.map((row) => axis[row])), {
        mode: "markers",
        marker: { size: axes.length === 3 ? size / 2 : size, opacity: 0.85, ...marker },
        hovertext: members.map(tooltip),
        hoverinfo: "text",
        name: escaped(name ?? ""),
        showlegend: name !== undefined,
      });
    if (!label) return [dots(rows, { color: "#1f77b4" })];
    if (label.classes) {
      const members = (code) => rows.filter((row) => label.codes[row] === code);
      return label.classes.flatMap(({ name, colour }, code) =>
        hidden.has(code) ? [] : dots(members(code), { color: colour }, name),
      );
    }
    const isKnown = (row) => Number.isFinite(label.numbers[row]);
    const [known, missing] = [rows.filter(isKnown), rows.filter((row) => !isKnown(row))];
    const colorbar = { title: { text: escaped(label.name), side: "right" }, thickness: 14, len: 0.8 };
    if (isNarrow) {
      Object.assign(colorbar, { orientation: "h", len: 1, y: 0, yref: "container", yanchor: "bottom" });
      colorbar.title.side = "bottom";
    }
    const color = known.map((row) => label.numbers[row]);
    const coloured = dots(known, { color, colorscale: "Viridis", colorbar, showscale });
    return missing.length ? [coloured, dots(missing, { color: data.grey }, "(missing)")] : [coloured];
  }

  // Each overlay leaves out the points of hidden classes.
  const line = (color) => ({ mode: "lines", line: { color, width: isSolid ? 2 : 1 } });
  const overlays = [
    {
      name: "shot noise, ±1σ",
      sign: "+",
      rows: data.withBars,
      style: line("#999999"),
      valuesOf: (axis, k) =>
        data.withBars.filter(isShown).flatMap((row) =>
          errors.flatMap((arm, along) => {
            const reach = along === k ? arm[row] : 0;
            return [axis[row] - reach, axis[row] + reach, null];
          }),
        ),
    },
    {
      name: "path",
      sign: "—",
      rows: data.path,
      style: line("#595959"),
      valuesOf: (axis) => data.path.map((row) => (isShown(row) ? axis[row] : null)),
    },
    {
      name: `novelty > ${data.threshold}`,
      sign: "◯",
      rows: data.strangers,
      style: { mode: "markers", marker: { symbol: "circle-open", size: isSolid ? size / 2 + 3 : size + 7, color: "black" } },
      valuesOf: (axis) => data.strangers.filter(isShown).map((row) => axis[row]),
    },
  ].filter((overlay) => overlay.rows.length);

  const axisLayouts = (names) =>
    Object.fromEntries(
      names.map((name, k) => {
        const title = { text: escaped(name), standoff: 4 };
        return [`${"xyz"[k]}axis`, { title, zeroline: false, gridcolor: "#e8ecf2", automargin: true }];
      }),
    );
  const MARGIN = { l: 30, r: 6, t: 30, b: 30 };

  function mapFigure(isNarrow) {
    const shown = overlays.filter(({ name }) => !hidden.has(name));
    const behind = shown.map(({ name, style, valuesOf }) =>
      trace(places.map(valuesOf), { ...style, name: escaped(name), hoverinfo: "skip", legendrank: 2000 }),
    );
    return { data: [...behind, ...pointTraces(places, isNarrow, true)], layout: mapLayout(isNarrow) };
  }

  function mapLayout(isNarrow) {
    const axes = axisLayouts(data.axes);
    if (!isSolid) {
      if (data.dimensions === 2) axes.yaxis.scaleanchor = "x";
      return { ...axes, margin: MARGIN };
    }
    const extents = places.map((axis, k) => {
      const [low, high] = [Math.min, Math.max].map((pick) => axis.reduce((a, b) => pick(a, b)));
      const margin = 0.05 * (high - low) || 1;
      axes[`${"xyz"[k]}axis`].range = [low - margin, high + margin];
      return high - low + 2 * margin;
    });
    // To scale, with a diagonal that stays in view however the box is turned.
    const diagonal = (isNarrow ? 1.35 : 1.6) / Math.hypot(...extents);
    const [x, y, z] = extents.map((extent) => Math.max(extent * diagonal, 0.1));
    [x, y, z].forEach((side, k) => (axes[`${"xyz"[k]}axis`].nticks = 2 + Math.round(4 * side)));
    return { scene: { ...axes, aspectratio: { x, y, z } }, margin: { l: 0, r: 0, t: 0, b: 0 } };
  }

  // One parameter is drawn against the chosen order parameter, or the best, or else the phase.
  function diagramFigure(isNarrow, isAlone) {
    const { boundaries, errors: spreads } = diagram;
    const black = { name: "boundary", hovertemplate: "boundary: %{x:.4g}, %{y:.4g}<extra></extra>" };
    if (diagram.places.length === 2) {
      const [error_x, error_y] = spreads.map((array) => ({ array, color: "black", thickness: 1, width: 0 }));
      const marks = trace(boundaries, { ...black, mode: "markers", marker: { color: "black", size: 4 }, error_x, error_y });
      const layout = { ...axisLayouts(diagram.axes), margin: MARGIN };
      return { data: [...pointTraces(diagram.places, isNarrow, isAlone), marks], layout };
    }
    const up = label.isOrder ? label : (labels.find((own) => own.isOrder) ?? labels[0]);
    const shapes = boundaries[0].flatMap((x, k) => {
      const [x0, x1] = [x - spreads[0][k], x + spreads[0][k]];
      const tall = { yref: "paper", y0: 0, y1: 1, layer: "below" };
      return [
        { ...tall, type: "rect", x0, x1, fillcolor: "rgba(0,0,0,0.12)", line: { width: 0 } },
        { ...tall, type: "line", x0: x, x1: x, line: { color: "black", width: 1 } },
      ];
    });
    const layout = { ...axisLayouts([...diagram.axes, up.name]), margin: MARGIN, shapes };
    layout.yaxis.uirevision = up.name;
    return { data: pointTraces([...diagram.places, up.numbers ?? up.codes], isNarrow, isAlone), layout };
  }

  const plots = new Map([[map, mapFigure]]);
  if (diagram) plots.set(element("diagram"), diagramFigure);

  // The present view, at the size of a printed figure and with a legend of its own.
  function save(plot, format) {
    const legend = { title: { text: escaped(label?.classes ? label.name : "") }, itemsizing: "constant" };
    if (label?.numbers) Object.assign(legend, { orientation: "h", y: 1, yanchor: "bottom" });
    const layout = { ...plot.layout, showlegend: true, legend, font: { size: 15 } };
    const figure = { data: plots.get(plot)(false, true).data, layout };
    Plotly.downloadImage(figure, { ...SAVED, format, filename: plot.id });
  }

  const config = (isFlat) => ({
    displaylogo: false,
    displayModeBar: true,
    showSendToCloud: false,
    modeBarButtons: [
      [
        { name: "png", title: "Save as PNG", icon: Plotly.Icons.camera, click: (plot) => save(plot, "png") },
        { name: "svg", title: "Save as SVG", icon: Plotly.Icons.disk, click: (plot) => save(plot, "svg") },
      ],
      isFlat
        ? ["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]
        : ["zoom3d", "pan3d", "tableRotation", "resetCameraDefault3d"],
    ],
  });

  // With a new config, plotly would start afresh and lose the zoom.
  const [flatConfig, solidConfig] = [true, false].map(config);

  function draw() {
    for (const [plot, figureOf] of plots) {
      const { clientWidth: width, clientHeight: height } = plot;
      const figure = figureOf(width < NARROW, false);
      const shared = { width, height, showlegend: false, hovermode: "closest", uirevision: "kept" };
      Plotly.react(plot, figure.data, { ...figure.layout, ...shared }, figure.layout.scene ? solidConfig : flatConfig);
    }
  }

  function legendEntry(key, name, sign, colour) {
    const entry = element("legend-entry").content.firstElementChild.cloneNode(true);
    const [box, mark, text] = entry.children;
    [box.checked, mark.textContent, mark.style.color, text.textContent] = [!hidden.has(key), sign, colour, name];
    box.onchange = () => {
      box.checked ? hidden.delete(key) : hidden.add(key);
      draw();
    };
    return entry;
  }

  function listEntries() {
    const classes = label?.classes ?? [];
    element("legend").replaceChildren(
      ...classes.map(({ name, colour }, code) => legendEntry(code, name, "●", colour)),
      ...overlays.map(({ name, sign }) => legendEntry(name, name, sign, "#333333")),
    );
  }

  element("colour")?.addEventListener("change", ({ target }) => {
    label?.classes?.forEach((_, code) => hidden.delete(code));
    label = labels[target.selectedIndex];
    listEntries();
    draw();
  });

  // Touches that never reach plotly scroll the page, and a tap still names a point.
  for (const kind of ["touchstart", "touchmove", "touchend"]) {
    const keepFromPlotly = (event) => element("swipes").checked || event.stopPropagation();
    map.parentElement.addEventListener(kind, keepFromPlotly, { capture: true });
  }

  listEntries();
  draw();
  addEventListener("resize", () => map.layout.width === map.clientWidth || draw());
})();

function drawCharts() {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--line"), automargin: true };
  const template = {
    layout: {
      height: 320,
      margin: { l: 10, r: 20, t: 10, b: 10 },
      paper_bgcolor: colour("--card"),
      plot_bgcolor: colour("--card"),
      font: { color: colour("--text"), family: style.fontFamily },
      // Okabe and Ito's colours, which readers with colour blindness can tell apart.
      colorway: [colour("--first"), "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#b8ad00", "#888"],
      hoverlabel: { namelength: -1 },
      xaxis: axis,
      yaxis: axis,
    },
  };
  document.querySelectorAll(".chart").forEach((element, place) => {
    const { data, layout } = charts[place];
    element.style.minWidth = `${layout.meta?.least_width ?? 0}px`;
    element.style.height = `${layout.height ?? template.layout.height}px`;
    Plotly.react(element, data, { ...layout, template }, { responsive: true, displayModeBar: false });
  });
}

drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);

// A link within the dashboard opens without loading the app again. Streamlit follows the URL on `popstate`.
(() => {
  if (window.regateOpen) return;

  window.regateOpen = (address) => {
    const url = new URL(address, location.href);
    const anotherPage = url.pathname !== location.pathname;
    history.pushState({}, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
    if (anotherPage) document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
  };

  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="./"]');
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    window.regateOpen(link.href);
  });

  // A chart's point holds its link. Plotly's own click event can only be had from the chart, once it is drawn.
  document.addEventListener("pointerdown", (event) => {
    const chart = event.target.closest?.(".js-plotly-plot");
    if (!chart?.on) return;
    chart.removeAllListeners("plotly_click");
    chart.on("plotly_click", ({ points }) => {
      const link = points.find((point) => String(point.customdata).startsWith("./"))?.customdata;
      if (link) window.regateOpen(link);
    });
  }, true);
})();

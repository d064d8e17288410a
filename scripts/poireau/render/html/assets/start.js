// Turns the data in the page into drawings: at first, and again for each part that a refresh replaces.
function drawPage() {
  for (const script of document.querySelectorAll("script[type='application/json']")) {
    const data = JSON.parse(script.textContent);
    if (script.className === "stacks") explorer.data = unpack(data);
    script.replaceWith({ lines: () => plot(data.title, data), bars: () => bars(data), stacks: () => "" }[script.className]());
  }
  if (explorer.data) drawExplorer();
  drawPlots();
}

drawPage();
if (explorer.data) wireExplorer();
addEventListener("resize", drawPlots);

// Keeps a served page up to date by fetching it again, and says how far it can be trusted.
const REFRESH_MS = 2000, PATIENCE_MS = 30000, OVERDUE_MS = 15000;

function replaceParts(fresh) {
  keepingFocus(() => {
    for (const part of fresh.querySelectorAll(".part")) {
      const old = byId(part.id), open = [...old.querySelectorAll("details")].map((details) => details.open);
      if (old.sent === part.innerHTML) continue;
      old.sent = part.innerHTML;
      old.replaceChildren(...part.childNodes);
      old.querySelectorAll("details").forEach((details, n) => { details.open = open[n]; });
    }
    drawPage();
  });
  document.title = fresh.title;
  Object.assign(byId("live").dataset, fresh.getElementById("live").dataset);
}

async function fetchPage() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) }), text = await reply.text();
    if (reply.ok && text.includes('<p id="live"')) return { text };
    const isPlain = reply.headers.get("Content-Type")?.startsWith("text/plain");
    return { problem: isPlain ? text.slice(0, 300).trim() : `another page came back, with status ${reply.status}` };
  } catch {
    return { problem: "the server does not answer" };
  }
}

function followProcess() {
  const [status, pause] = byId("live").children;
  let lastText = "", readAt = Date.now(), problem = "", isPaused = false, isPressed = false, isFetching = false;

  function showStatus() {
    const age = Date.now() - readAt, old = `${duration(Math.max(Math.round(age / 1000), 1))} old`;
    const every = 1000 * byId("live").dataset.every;
    let [state, text] = ["live", every > 2 * REFRESH_MS ? `Live, read every ${duration(every / 1000)}` : "Live"];
    if (isPaused) [state, text] = ["paused", `Paused, ${old}`];
    else if (problem) [state, text] = ["stale", `Stale, ${old}: ${problem}`];
    else if (hasSelection()) [state, text] = ["paused", `Paused while text is selected, ${old}`];
    else if (byId("live").dataset.following !== "yes") [state, text] = ["ended", "Nothing is running; this is the last reading"];
    else if (age > every + OVERDUE_MS) [state, text] = ["stale", `Stale, ${old}: waiting for a new reading`];
    document.body.dataset.state = state;
    if (status.said !== text) status.replaceChildren(...prose(status.said = text));
  }

  // Redrawing would take a selection away, or an element from under a click.
  const isHeld = () => isPaused || isPressed || hasSelection();

  // It fetches even while it is hidden or held: the server reads only when asked, and a process may end.
  async function refresh() {
    if (isFetching) return;
    isFetching = true;
    const answer = await fetchPage();
    isFetching = false;
    problem = answer.problem;
    if (!problem && answer.text !== lastText && !isHeld() && !document.hidden) {
      replaceParts(new DOMParser().parseFromString(answer.text, "text/html"));
      [lastText, readAt] = [answer.text, Date.now()];
    }
    showStatus();
  }

  pause.onclick = () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    showStatus();
    refresh();
  };
  for (const name of ["pointerdown", "pointerup", "pointercancel", "pointermove"])
    addEventListener(name, (event) => { isPressed = event.buttons === 1; });
  document.addEventListener("visibilitychange", refresh);
  setInterval(refresh, REFRESH_MS);
  setInterval(showStatus, 1000);
  showStatus();
}

if (byId("live")) followProcess();

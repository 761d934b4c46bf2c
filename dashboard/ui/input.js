// What only the browser can tell: a double click or key, text not yet sent, and how wide the screen is.
(() => {
  if (window.regateInput) return;
  window.regateInput = true;

  const DOUBLE_MS = 450; // within which a second click, or the same key again, is a slip
  const DOUBLE_PIXELS = 20;
  const BURST_MS = 100; // within which no other key can be an answer to a new card
  const swallow = (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  const running = () => !document.querySelector('[data-test-script-state="notRunning"]');

  // The page changes under a double click, whose second half would press whatever has come to lie there.
  let clicked = { timeStamp: -Infinity };
  for (const kind of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    addEventListener(kind, (event) => {
      if (!event.isTrusted || (kind === "click" && !event.detail)) return;
      const near = Math.hypot(event.clientX - clicked.clientX, event.clientY - clicked.clientY) < DOUBLE_PIXELS;
      if (near && event.timeStamp - clicked.timeStamp < DOUBLE_MS) return swallow(event);
      const button = event.target.closest?.('[data-testid="stButton"] button, [data-testid="stFormSubmitButton"] button');
      if (kind === "click" && button) clicked = event;
    }, true);
  }

  let pressed = { key: null, timeStamp: -Infinity };
  addEventListener("keydown", (event) => {
    if (!document.querySelector(".st-key-answers") || event.metaKey || event.ctrlKey || event.altKey) return;
    if (event.target.matches?.("input, textarea")) {
      if (event.key === "Enter" || event.key === "Escape") setTimeout(() => event.target.blur());
    } else if (event.key.length === 1 && event.key !== " ") {
      const since = event.timeStamp - pressed.timeStamp;
      if (event.repeat || since < (event.key === pressed.key ? DOUBLE_MS : BURST_MS)) swallow(event);
      pressed = event;
    }
  }, true);

  // A download waits until the page has taken in what was typed in its filters.
  const unsent = () => {
    const sent = [...new URLSearchParams(location.search)];
    return [...document.querySelectorAll('[class*="st-key-url-"] input[type="search"]')].some((input) => {
      const name = input.closest('[class*="st-key-url-"]').className.match(/st-key-url-(\S+)-\d+/)[1];
      return (sent.find(([key]) => key === name)?.[1] ?? "") !== input.value;
    });
  };
  addEventListener("click", (event) => {
    const holder = event.target.closest?.('[class*="st-key-download-"]');
    if (!holder || !event.isTrusted || !(unsent() || running())) return;
    swallow(event);
    const selector = `.${CSS.escape(holder.className.match(/st-key-download-\S+/)[0])} button`;
    let tries = 0;
    const waiting = setInterval(() => {
      if ((unsent() || running()) && ++tries < 300) return;
      clearInterval(waiting);
      document.querySelector(selector)?.click();
    }, 100);
  }, true);

  // Charts are laid out on the server, which learns of a narrow screen through a hidden checkbox.
  const narrow = matchMedia("(max-width: 640px)");
  setInterval(() => {
    const box = document.querySelector(".st-key-narrow input");
    if (box && box.checked !== narrow.matches) box.click();
  }, 250);

  // There, and on Compare, a scenario opens below its list.
  addEventListener("click", (event) => {
    const column = event.target.closest?.(".follows > a.item")?.closest('[data-testid="stColumn"]');
    if (narrow.matches) column?.nextElementSibling?.scrollIntoView();
    if (event.target.closest?.("table.opens a")) document.querySelector(".trials")?.scrollIntoView();
  });
})();

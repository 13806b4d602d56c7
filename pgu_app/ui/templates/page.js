// What Gradio has no event for: clicks on a chart or inside HTML, and the Present view's player.
(() => {
  const send = (id, value) => {
    const box = document.querySelector(`#${id} :is(input, textarea)`);
    box.value = `${Date.now()} ${value}`;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  };

  // The server takes a field's value as an edit only once the user has touched it.
  const counts = {};
  let pausing;
  const touch = (id, typing = true) => {
    counts[id] = (counts[id] ?? 0) + 1;
    clearTimeout(pausing);
    pausing = setTimeout(() => send("edited", ""), typing ? 400 : 60);
  };
  window.pgu = { touch, touches: () => JSON.stringify({ sent_at: performance.now(), counts }) };
  for (const type of ["input", "mousedown", "keydown", "focusout"]) {
    document.addEventListener(type, ({ target }) => {
      // A dropdown changes on a click, a key or on being left, with no event of its own.
      const counted = type === "input" || target.closest?.(".block:has([role=combobox], [role=listbox])");
      const block = target.closest?.(".block[id]");
      if (counted && block?.matches(".pgu-field")) touch(block.id, !target.matches("[type=checkbox], [type=radio]"));
    }, true);
  }

  // With no frame chosen, a live run shows its latest and a stored one its first.
  const player = { run: null, frame: null, right: null, timer: null };
  const lastFrame = (show) => +show.querySelector("input").max;
  const current = (show) => player.frame ?? (+show.dataset.live ? lastFrame(show) : 0);
  const pause = () => (player.timer = clearInterval(player.timer));

  function draw() {
    const show = document.querySelector(".pgu-show");
    if (!show) return;
    if (player.run !== show.dataset.run) {
      Object.assign(player, { run: show.dataset.run, frame: null, right: null, timer: pause(), live: false });
    }
    // A run that ends while it is watched stays on its last frame.
    if (player.live && !+show.dataset.live) player.frame ??= lastFrame(show);
    player.live = +show.dataset.live;
    const frame = Math.min(current(show), lastFrame(show));
    const arms = [show.dataset.left, player.right ?? show.dataset.right];
    for (const each of show.querySelectorAll("[data-frame], [data-from], .pgu-side")) {
      const { frame: only, from, arm } = each.dataset;
      const hidden = (only && +only !== frame) || +from > frame || (arm && !arms.includes(arm));
      each.toggleAttribute("hidden", Boolean(hidden));
    }
    for (const each of show.querySelectorAll("[data-pick]")) each.ariaPressed = each.dataset.pick === arms[1];
    show.querySelector("input").value = frame;
    const picked = show.querySelector(`[data-pick="${arms[1]}"]`);
    if (picked) show.querySelector("[data-animation]").search = new URLSearchParams({ arm: picked.textContent });
    const button = show.querySelector("[data-play]"), title = player.timer ? "Pause" : "Play";
    if (button.textContent !== title) button.textContent = title;
  }

  function play(show) {
    player.frame = current(show) < lastFrame(show) ? current(show) : 0;
    player.timer = setInterval(() => {
      const now = document.querySelector(".pgu-show");
      if (!now || ++player.frame >= lastFrame(now)) pause();
      draw();
    }, 1600);
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.matches(".pgu-show input")) return;
    pause();
    player.frame = +target.value;
    draw();
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") for (const popup of document.querySelectorAll(".pgu-popup")) popup.hidden = true;
  });
  // Only a download that has failed loads a page into this frame.
  document.addEventListener("load", ({ target }) => {
    const message = target.name === "pgu-download" && target.contentDocument?.body?.textContent;
    if (!message) return;
    const popup = target.parentElement.querySelector(".pgu-popup");
    popup.querySelector("p").textContent = `The download failed. ${message}`;
    popup.hidden = false;
  }, true);
  // The whole page goes full screen, so that its messages and progress still show.
  document.addEventListener("fullscreenchange", () => document.body.classList.toggle("pgu-full", Boolean(document.fullscreenElement)));
  document.addEventListener("click", ({ target }) => {
    const { open, close, pick, go, play: playing, full } = target.dataset ?? {};
    if (open) send("opened", open);
    if (close !== undefined || target.matches(".pgu-popup")) target.closest(".pgu-popup").hidden = true;
    if (pick) player.right = pick;
    if (go) [player.frame] = [+go, pause()];
    if (playing !== undefined) player.timer ? pause() : play(target.closest(".pgu-show"));
    if (full !== undefined) {
      document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
    }
    draw();
  });

  const listening = new WeakSet();
  // A chart that is drawn in a closed tab has plotly's default width until the window is resized.
  const widths = new ResizeObserver((seen) => {
    const unfit = ({ target }) => target.clientWidth && Math.abs(target.clientWidth - target._fullLayout?.width) > 2;
    if (seen.some(unfit)) dispatchEvent(new Event("resize"));
  });
  let due = false;
  new MutationObserver(() => {
    if (due) return;
    due = requestAnimationFrame(() => {
      due = false;
      draw();
      for (const plot of document.querySelectorAll(".js-plotly-plot")) {
        if (!plot.on || listening.has(plot)) continue;
        listening.add(plot);
        widths.observe(plot);
        plot.on("plotly_click", ({ points: [point] }) => {
          if (point.customdata && !plot.closest("#published")) send("point", point.customdata);
        });
      }
    });
  }).observe(document.documentElement, { childList: true, subtree: true });
})();

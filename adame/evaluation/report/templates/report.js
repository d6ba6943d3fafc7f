"use strict";
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((part) => (part.open = true));
});
addEventListener("afterprint", () => folded.forEach((part) => (part.open = false)));

// In a notebook's frame, a link to a part of this page would load the notebook's own address.
for (const link of location.protocol === "about:" ? document.querySelectorAll("nav a") : []) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    scrollTo(0, document.querySelector(link.getAttribute("href")).offsetTop);
  });
}

const mixer = document.getElementById("mixer");
if (mixer) {
  const sliders = [...mixer.querySelectorAll("input")];
  const power = Number(mixer.dataset.power);
  const lines = [...mixer.querySelectorAll("[data-errors]")].map((line) => ({
    line,
    errors: line.dataset.errors.split(" ").map(Number),
  }));
  const show = () => {
    const total = sliders.reduce((sum, slider) => sum + slider.valueAsNumber, 0);
    const shares = sliders.map((slider) => (total ? slider.valueAsNumber / total : 1 / sliders.length));
    sliders.forEach((slider, k) => (slider.nextElementSibling.value = shares[k].toFixed(2)));
    const mixed = lines.map(
      ({ errors }) => errors.reduce((sum, e, k) => sum + e ** power * shares[k], 0) ** (1 / power),
    );
    const top = Math.max(...lines.flatMap(({ errors }) => errors)) || 1;
    lines.forEach(({ line }, k) => {
      const bound = line.classList.contains("bound");
      const figure = bound ? Math.ceil(mixed[k] * 1000 - 1e-6) / 1000 : mixed[k];
      line.querySelector("i").style.width = `${(100 * mixed[k]) / top}%`;
      line.querySelector("output").value = figure && figure < 0.001 ? figure.toExponential(2) : figure.toFixed(figure < 1000 ? 3 : 0);
    });
  };
  mixer.addEventListener("input", show);
  mixer.hidden = false;
  show();
}

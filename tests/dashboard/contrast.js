// Each visible text with its contrast against what lies behind it, as WCAG 2 defines it: from 1 to 21.
() => {
  // A canvas reads every notation of a colour, and lays translucent ones over each other.
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour, opacity) => {
    Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
  };
  const luminance = () => {
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const contrast = (element) => {
    const styles = [];
    for (let each = element; each; each = each.parentElement) {
      // A slider's value floats above its thumb.
      if (!each.querySelector(':scope > [data-testid="stSliderThumbValue"]')) styles.unshift(getComputedStyle(each));
    }
    let opacity = 1;
    paint("white", 1);
    for (const style of styles) paint(style.backgroundColor, (opacity *= style.opacity));
    const behind = luminance();
    paint(styles.at(-1)[element instanceof SVGElement ? "fill" : "color"], opacity);
    const text = luminance();
    return (Math.max(text, behind) + 0.05) / (Math.min(text, behind) + 0.05);
  };
  const own = (element) =>
    [...element.childNodes].filter((node) => node instanceof Text).map((node) => node.data).join("").trim();
  return [...document.querySelectorAll("body *")]
    .filter((element) => own(element) && element.checkVisibility({ opacityProperty: true, visibilityProperty: true }))
    .filter((element) => !element.closest(":disabled, .pager span.chip, #js-plotly-tester")) // off, or off the screen
    .map((element) => [own(element), contrast(element)]);
}

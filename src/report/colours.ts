/** Observable's ten, which read on light and on dark. */
const PALETTE = [
  '#4269d0',
  '#efb118',
  '#ff725c',
  '#6cc5b0',
  '#3ca951',
  '#ff8ab7',
  '#a463f2',
  '#97bbf5',
  '#9c6b4e',
  '#9498a0',
];

/** From purple to red, by way of blue, teal and yellow. */
const RAMP = [6, 0, 3, 1, 2].map((index) => PALETTE[index]);

/** The colour of one among `count` things. With too many to tell apart, neighbours get like colours. */
export function colourAt(index: number, count: number): string {
  if (count <= PALETTE.length) return PALETTE[index];
  const place = ((RAMP.length - 1) * index) / count;
  const [from, to] = RAMP.slice(Math.floor(place));
  const channels = [1, 3, 5].map((at) => {
    const [start, end] = [from, to].map((colour) => Number.parseInt(colour.slice(at, at + 2), 16));
    return Math.round(start + (end - start) * (place % 1));
  });
  return `rgb(${channels.join()})`;
}

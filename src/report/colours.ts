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

/** The colour of one among `count` things. */
export function colourAt(index: number, count: number): string {
  return count <= PALETTE.length ? PALETTE[index] : `hsl(${Math.round(265 - (235 * index) / count)} 58% 54%)`;
}

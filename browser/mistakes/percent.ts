/** A share that is neither none nor all never rounds to one of those. */
export function percent(share: number): string {
  if (share > 0 && share < 0.0005) return '< 0.1%';
  return share < 1 && share >= 0.9995 ? '> 99.9%' : `${Number((100 * share).toFixed(1))}%`;
}

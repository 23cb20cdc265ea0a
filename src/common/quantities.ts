// Sizes and times as people type them. Each function gives NaN for a text that is none.
import ms from 'ms';
import xbytes from 'xbytes';

/** `20GB` or `20G` is decimal and `20GiB` binary, unless all are binary, as they are to Slurm. */
export function parseBytes(text: string, allBinary = false): number {
  const unit = allBinary || /ib$/i.test(text) ? 'iB' : 'B';
  return xbytes.parseSize(text.replace(/^\./, '0.').replace(/i?b?$/i, unit), { bits: false }) ?? Number.NaN;
}

/** A bare number is seconds. */
export function parseSeconds(text: string): number {
  return ms(text.replace(/(?<![a-z])$/i, 's') as ms.StringValue) / 1000;
}

// Draws dropout masks with the values that `fillMask` gives. The operands are each generator's four words, and then the masks.
import { range } from '../../../../common/collections.ts';
import { at } from '../assembler/index.ts';
import { type Kernel, spansOf, WORD } from './kernel.ts';

export interface MaskSpec {
  /** One mask is drawn in order, so only several give work to more than one thread. */
  masks: number;
  size: number;
  /** An element is `value` where its 16 random bits are below this. */
  threshold: number;
  value: number;
}

/** So many elements are drawn into the scratch memory, and then turned into floats. */
const AT_ONCE = 256;

export function maskKernel({ masks, size, threshold, value }: MaskSpec): Kernel {
  return {
    // Each task looks up its own two.
    operands: 0,
    tasks: range(masks).map((nth) => [8 * nth]),
    write({ s, v }, { row, scratch }) {
      const own = s.add(s.parameter(0), at(row));
      const [seed, mask] = [s.variable(at(own)), s.variable(at(own, 8 * masks))];
      const [a, b, c, count] = range(4).map((word) => s.loadInt32(at(seed, WORD * word)));
      function draw(elements: number): void {
        s.stepping(Math.ceil(elements / 2), [scratch], [WORD], ([target]) => {
          const word = s.add(s.sum(a, count), b);
          s.compute('xor', s.shift('right', s.assign(a, b), 9, true), b);
          s.add(s.shift('left', s.assign(b, c), 3), c);
          s.add(s.shift('rotate', c, 21, true), word);
          s.add(count, 1);
          s.store(at(target), word, true);
        });
        for (const { start, length } of spansOf(elements, v.lanes)) {
          const isKept = v.compareInt(v.integer(threshold), '>', v.widen(at(scratch, 2 * start)));
          v.store(at(mask, WORD * start), v.and(isKept, value), length);
        }
        s.add(mask, WORD * elements);
      }
      s.repeat(Math.floor(size / AT_ONCE), () => draw(AT_ONCE));
      draw(size % AT_ONCE);
    },
  };
}

// A list with a number for each of very many samples.

/** It grows in blocks outside the heap. An array would leave each of its shorter copies to the garbage collector. */
export interface NumberList<Values> {
  length: number;
  push(value: number): void;
  /** All of them, end to end. */
  values(): Values;
}

const BLOCK_LENGTH = 1 << 12;

export function numberList<Values extends Int32Array | Float64Array>(
  Block: new (length: number) => Values,
): NumberList<Values> {
  const blocks: Values[] = [];
  const list: NumberList<Values> = {
    length: 0,
    push(value) {
      const at = list.length++ % BLOCK_LENGTH;
      if (at === 0) blocks.push(new Block(BLOCK_LENGTH));
      blocks[blocks.length - 1][at] = value;
    },
    values() {
      const all = new Block(list.length);
      for (const [index, block] of blocks.entries())
        all.set(block.subarray(0, list.length - index * BLOCK_LENGTH), index * BLOCK_LENGTH);
      return all;
    },
  };
  return list;
}

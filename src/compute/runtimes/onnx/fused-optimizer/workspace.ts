// The memory that ONNX Runtime and the fused optimizer both work in, so that nothing is copied between them.
import { remember } from '../../../../common/collections.ts';
import { ARRAY_TYPES, type NdArray, type Spec, sizeOf } from '../../../../tensors/arrays.ts';
import { assemble, type Loop } from './assembler.ts';

// Node has WebAssembly, but its types come only with a browser's.
declare const WebAssembly: {
  Memory: new (limits: { initial: number }) => { buffer: ArrayBuffer; grow(pages: number): void };
  Module: new (code: Uint8Array) => object;
  Instance: new (module: object, imports: object) => { exports: { run: CompiledLoop } };
};

export type CompiledLoop = (...lengthAndAddresses: number[]) => void;

export interface Workspace {
  /** Arrays that lie end to end from the byte `start` on. Their `values` are replaced whenever the memory grows. */
  place(specs: readonly Spec[], start: number): { arrays: NdArray[]; end: number };
  compile(loop: Loop): CompiledLoop;
  /** Forgets the arrays, for the next session. */
  clear(): void;
}

const PAGE = 2 ** 16;
/** A cache line. It also leaves room for a loop's overrun. */
const ALIGNMENT = 64;

export function byteLength({ shape, dtype }: Spec): number {
  return Math.ceil((sizeOf(shape) * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT) / ALIGNMENT) * ALIGNMENT;
}

export function createWorkspace(): Workspace {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const offsets = new Map<NdArray, number>();
  // Weights of any shape that are updated by one rule share its code.
  const compiled = new Map<string, CompiledLoop>();
  const view = ({ shape, dtype }: Spec, offset: number): NdArray['values'] =>
    new ARRAY_TYPES[dtype](memory.buffer, offset, sizeOf(shape));

  return {
    place(specs, start) {
      const end = specs.reduce((total, spec) => total + byteLength(spec), start);
      if (end > memory.buffer.byteLength) {
        memory.grow(Math.ceil((end - memory.buffer.byteLength) / PAGE));
        for (const [array, offset] of offsets) array.values = view(array, offset);
      }
      let offset = start;
      const arrays = specs.map(({ shape, dtype }) => {
        const array = { shape, dtype, values: view({ shape, dtype }, offset) };
        offsets.set(array, offset);
        offset += byteLength(array);
        return array;
      });
      return { arrays, end };
    },
    compile(loop) {
      const code = assemble(loop);
      const instantiate = (): CompiledLoop =>
        new WebAssembly.Instance(new WebAssembly.Module(code), { host: { memory } }).exports.run;
      return remember(compiled, code.join(), instantiate);
    },
    clear: () => offsets.clear(),
  };
}

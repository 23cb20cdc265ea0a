// A session's variables, and the running of compiled programs on them.
import { setImmediate } from 'node:timers/promises';
import { mapValues, remember, sum } from '../../../common/collections.ts';
import { UserError } from '../../../common/errors.ts';
import type { RandomKey } from '../../../common/random.ts';
import {
  ARRAY_TYPES,
  copyOf,
  loaded,
  type MaybeDeferred,
  type NdArray,
  type NdArrays,
  type Spec,
  sizeOf,
  type Values,
} from '../../../tensors/arrays.ts';
import { maskSeed, type Program, type Session } from '../../program.ts';
import { byShapes } from '../shapes.ts';
import type { Executable } from './executable.ts';
import { WORD } from './kernels/kernel.ts';
import { addressOf, alignedBytes, LINE_BYTES, roundUp } from './system.ts';

export interface Compiler {
  compile(program: Program, inputs: NdArrays, specOf: (variable: string) => Spec): Executable;
  /** The address of at least so many bytes, which serve whichever program runs next. */
  workingMemory(bytes: number): number;
  /** The session is closed, and needs none of what was compiled for it. */
  release(): void;
}

type Bound = (inputs: NdArrays, random: RandomKey) => NdArrays;

/** The kernels know only numbers of 32 bits, and would read past the end of an array that is too short. */
function widened(name: string, { shape, dtype, values }: NdArray): Values {
  const type = ARRAY_TYPES[dtype];
  if (values[Symbol.toStringTag] !== type.name || values.length !== sizeOf(shape))
    throw new UserError(
      `The values of ${name} must be a ${type.name} of ${sizeOf(shape)} numbers, for its shape [${shape}].`,
    );
  return type === Uint8Array ? Int32Array.from(values) : values;
}

const narrowed = (array: NdArray): NdArray =>
  ARRAY_TYPES[array.dtype] === Uint8Array ? { ...array, values: Uint8Array.from(array.values) } : array;
const roomFor = ({ shape }: Spec): number => roundUp(WORD * sizeOf(shape), LINE_BYTES);

function arrayIn({ buffer, byteOffset }: Uint8Array, offset: number, { shape, dtype }: Spec): NdArray {
  const type = dtype === 'float32' ? Float32Array : Int32Array;
  return { shape, dtype, values: new type(buffer as ArrayBuffer, byteOffset + offset, sizeOf(shape)) };
}

/** The outputs of a program's many shapes of batch take turns in the same memory. */
function outputSpace(): (outputs: Record<string, Spec>) => NdArrays {
  let space = alignedBytes(0);
  return (outputs) => {
    const needed = sum(Object.values(outputs).map(roomFor));
    if (needed > space.length) space = alignedBytes(Math.max(needed, Math.min(2 * space.length, 2 ** 30)));
    let end = 0;
    return mapValues(outputs, (spec) => {
      end += roomFor(spec);
      return arrayIn(space, end - roomFor(spec), spec);
    });
  };
}

/** The `constants` among the variables are read where they are, and loaded only once a program needs them. */
export function openSession(
  compiler: Compiler,
  initial: MaybeDeferred,
  constants: ReadonlySet<string>,
): Session {
  const arrays = new Map<string, NdArray>();
  const arrayNamed = (name: string): NdArray =>
    remember(arrays, name, () => {
      if (!constants.has(name)) return arrayIn(alignedBytes(roomFor(specs[name])), 0, specs[name]);
      const array = loaded(frozen[name]);
      return { ...array, values: widened(name, array) };
    });
  const specs = mapValues(initial, ({ shape, dtype }): Spec => ({ shape, dtype }));
  const frozen = Object.fromEntries([...constants].map((name) => [name, initial[name]]));
  function writable(name: string): NdArray {
    if (constants.has(name)) throw new UserError(`${name} is frozen, and cannot be written.`);
    return arrayNamed(name);
  }
  for (const [name, array] of Object.entries(initial))
    if (!constants.has(name)) writable(name).values.set(loaded(array).values);

  function bind(executable: Executable, outputs: NdArrays): Bound {
    executable.written.forEach(writable);
    // An address is good only while its array is kept.
    const kept = executable.regions.map((region): Values | undefined => {
      if (region === 'working' || region.op === 'Input') return undefined;
      if (region.op === 'Output') return outputs[region.name].values;
      if (region.op === 'Variable') return arrayNamed(region.attributes.name).values;
      return region.op === 'Mask'
        ? new Int32Array(4)
        : widened('a constant', { ...region, ...region.attributes });
    });
    const outputBuffer = Object.values(outputs)[0]?.values.buffer;
    const addresses = kept.map((values) => (values ? addressOf(values) : 0));
    const changing = [...executable.regions.entries()].filter(
      ([, region]) => region === 'working' || region.op === 'Input' || region.op === 'Mask',
    );
    return (inputs, random) => {
      for (const [nth, region] of changing) {
        if (region === 'working') addresses[nth] = compiler.workingMemory(executable.workingBytes);
        else if (region.op === 'Mask') kept[nth]?.set(maskSeed(random, region.attributes.index));
        else if (region.op === 'Input') {
          const values = widened(region.attributes.name, inputs[region.attributes.name]);
          // An earlier output of this program lies where the next one goes.
          kept[nth] = values.buffer === outputBuffer ? values.slice() : values;
          addresses[nth] = addressOf(kept[nth]);
        }
      }
      executable.run(addresses);
      for (const [nth, region] of changing)
        if (region !== 'working' && region.op === 'Input') kept[nth] = undefined;
      return mapValues(outputs, narrowed);
    };
  }

  const spaces = new WeakMap<Program, ReturnType<typeof outputSpace>>();
  const callFor = byShapes((program, inputs) => {
    const executable = compiler.compile(program, inputs, (name) => specs[name]);
    return bind(executable, remember(spaces, program, outputSpace)(executable.outputs));
  });
  return {
    set(variables) {
      for (const [name, { values }] of Object.entries(variables)) writable(name).values.set(values);
    },
    get: (names, inPlace) =>
      Object.fromEntries(
        names.map((name) => [name, narrowed(inPlace ? arrayNamed(name) : copyOf(arrayNamed(name)))]),
      ),
    async run(program, inputs, random = []) {
      // Signals and messages must get in between two calls.
      await setImmediate();
      return callFor(program, inputs)(inputs, random);
    },
    close: compiler.release,
  };
}

// A session's variables, and the running of compiled programs on them.

import { mapValues, remember, unique } from '../../../common/collections.ts';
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
  zeros,
} from '../../../tensors/arrays.ts';
import { bytesFor } from '../../../tensors/memory.ts';
import type { Graph, Operation } from '../../ir/graph.ts';
import type { SourceOp } from '../../ir/ops.ts';
import { addOperator } from '../../profile.ts';
import { fillMask, type Program, type Session } from '../../program.ts';
import { byShapes } from '../shapes.ts';
import type { Machine } from './builder.ts';
import type { Plan } from './fused-optimizer/plan.ts';
import type { Workspace } from './fused-optimizer/workspace.ts';
import type { Executable } from './library.ts';
import { filterPackedAs, packFilter } from './packed.ts';

export interface Compiled {
  executable: Executable;
  plan: Plan;
  outputs: Graph['outputs'];
  /** What to feed under each of the model's input names. */
  sources: Record<string, Operation<SourceOp>>;
  /** The model's output names, in the order of the plan's `onnxResults`. */
  ports: string[];
  /** The arrays of the results that need no workspace. */
  arrays: Map<Operation, NdArray>;
  machine: Machine;
}

export interface Compiler {
  compile(program: Program, inputs: NdArrays, specOf: (variable: string) => Spec): Promise<Compiled>;
  /** The session is closed, and needs none of what was compiled for it. */
  release(): void;
}

type Call = (inputs: NdArrays, random: RandomKey) => Promise<NdArrays>;

/** Gives each operation, all of one dtype, an array. Those of one call do not overlap, and those of different calls may. */
type Space = (operations: readonly Operation[]) => Map<Operation, NdArray>;

/** For masks and large results, which a model with many batch shapes would otherwise hold for each shape. */
function sharedSpace(): Space {
  let space = new ArrayBuffer(0);
  return (operations) => {
    const needed = bytesFor(operations);
    if (needed > space.byteLength)
      space = new ArrayBuffer(Math.max(needed, Math.min(2 * space.byteLength, 2 ** 30)));
    let end = 0;
    return new Map(
      operations.map((each) => {
        const { shape, dtype } = each;
        const values = new ARRAY_TYPES[dtype](space, end, sizeOf(shape));
        end += values.byteLength;
        return [each, { shape, dtype, values }];
      }),
    );
  };
}

const isLarge = ({ dtype, shape }: Operation): boolean => dtype === 'float32' && sizeOf(shape) >= 2 ** 16;

/** `initial` is copied. `constants` are read where they are, and loaded only once a program needs them. */
export function openSession(
  compiler: Compiler,
  initial: MaybeDeferred,
  constants: MaybeDeferred,
  workspace?: Workspace,
): Session {
  const blank = ({ shape, dtype }: Spec): NdArray => zeros(shape, dtype);
  const specs = Object.values(initial);
  const placed = workspace?.place(specs, 0) ?? { arrays: specs.map(blank), end: 0 };
  // Without a workspace, a variable's next value is computed beside it, in one place for all programs.
  const nextValues = new Map<string, NdArray>();
  const nextValueOf = (name: string): NdArray => remember(nextValues, name, () => blank(writable(name)));
  const copies = Object.fromEntries(Object.keys(initial).map((name, at) => [name, placed.arrays[at]]));
  const variables = { ...constants, ...copies };
  const arrayNamed = (name: string): NdArray => (variables[name] = loaded(variables[name]));
  const writable = (name: string): NdArray => {
    if (Object.hasOwn(copies, name)) return copies[name];
    throw new UserError(`${name} is frozen, and cannot be written.`);
  };
  const set = (arrays: MaybeDeferred): void => {
    for (const [name, array] of Object.entries(arrays)) writable(name).values.set(loaded(array).values);
  };
  set(initial);

  const packed = new Map<string, NdArray>();
  function feedOf(name: string, { block = 1 }: Machine): NdArray {
    const filter = filterPackedAs(name);
    return filter ? remember(packed, name, () => packFilter(arrayNamed(filter), block)) : arrayNamed(name);
  }

  const maskSpace = sharedSpace();
  const resultSpaces = new WeakMap<Program, Space>();

  function bind(
    { executable, plan, outputs, sources, ports, arrays, machine }: Compiled,
    resultSpace: Space,
  ): Call {
    const isPlaced = (each: Operation): boolean =>
      each.op === 'Variable' && Object.hasOwn(copies, each.attributes.name);
    const operands = unique(plan.loops.flatMap((loop) => loop.operands)).filter((each) => !isPlaced(each));
    const looped = [...operands, ...plan.loops.flatMap((loop) => (loop.variables ? [] : loop.results))];
    // Only one program runs at a time, so all of them use the same space after the variables.
    const shared = unique([...looped, ...Object.values(plan.copies)]);
    const slots = workspace
      ? new Map(workspace.place(shared, placed.end).arrays.map((array, at) => [shared[at], array]))
      : new Map(Object.entries(plan.copies).map(([name, value]) => [value, nextValueOf(name)]));
    const large = resultSpace(
      unique(Object.values(outputs)).filter((each) => isLarge(each) && !slots.has(each)),
    );
    const own = (operation: Operation): NdArray =>
      large.get(operation) ?? remember(arrays, operation, () => zeros(operation.shape, operation.dtype));
    const arrayOf = (operation: Operation): NdArray => slots.get(operation) ?? own(operation);
    const operandOf = (each: Operation): NdArray =>
      each.op === 'Variable' && isPlaced(each) ? copies[each.attributes.name] : arrayOf(each);

    const masks = maskSpace(Object.values(sources).filter(({ op }) => op === 'Mask'));
    const targets = Object.fromEntries(ports.map((port, at) => [port, arrayOf(plan.onnxResults[at])]));
    const loops = plan.loops.map((loop) => {
      const results = loop.variables?.map(writable) ?? loop.results.map(arrayOf);
      const addresses = [...loop.operands.map(operandOf), ...results].map(({ values }) => values.byteOffset);
      return (workspace as Workspace).compile(loop).bind(undefined, 4 * loop.size, ...addresses);
    });
    const applyWrites = (): void => {
      const start = performance.now();
      // A loop reads only the workspace.
      for (const each of operands)
        if (each.op === 'Variable') arrayOf(each).values.set(arrayNamed(each.attributes.name).values);
      for (const loop of loops) loop();
      set(mapValues(plan.copies, arrayOf));
      if (loops.length > 0) addOperator('optimizer: fused loops', (performance.now() - start) / 1000);
    };

    return async (inputs, random) => {
      const feeds = mapValues(sources, (source) => {
        if (source.op === 'Input') return inputs[source.attributes.name];
        if (source.op === 'Variable') return feedOf(source.attributes.name, machine);
        const array = masks.get(source) as NdArray;
        fillMask(array.values, source.attributes, random);
        return array;
      });
      await executable.run(feeds, targets);
      applyWrites();
      return mapValues(outputs, (output) => (slots.has(output) ? copyOf(arrayOf(output)) : own(output)));
    };
  }

  const callFor = byShapes(async (program, inputs) =>
    bind(
      await compiler.compile(program, inputs, (name) => variables[name]),
      remember(resultSpaces, program, sharedSpace),
    ),
  );
  return {
    set,
    get: (names, inPlace) =>
      Object.fromEntries(names.map((name) => [name, inPlace ? arrayNamed(name) : copyOf(arrayNamed(name))])),
    run: async (program, inputs, random = []) => (await callFor(program, inputs))(inputs, random),
    close: compiler.release,
  };
}

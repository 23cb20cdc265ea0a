// Runs a program over a TensorFlow.js backend that holds no values, and keeps the operations it asked for.

import type { KernelBackend, NamedTensorInfoMap, TensorInfo } from '@tensorflow/tfjs';
import { mapValues, remember } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { usersFrame } from '../../common/stack.ts';
import { type DType, type Spec, sizeOf, type Values } from '../../tensors/arrays.ts';
import { fingerprint, type Graph, inOrder, type Operation } from '../ir/graph.ts';
import { cast, constant, operation } from '../ir/operations.ts';
import type { FusedOp } from '../ir/ops.ts';
import { simplify } from '../passes/index.ts';
import type { Effects, Program } from '../program.ts';
import { type Tensor, type Tensors, tf } from '../tf.ts';
import { COMPOSITES, KERNELS } from './kernels/index.ts';
import type { KernelAttributes } from './kernels/kernel.ts';
import { untraceable } from './refusals.ts';

const BACKEND = 'pipe-tracer';

/** TensorFlow.js counts references by data id, so each tensor gets an id of its own that holds its operation. */
interface DataId {
  operation: Operation;
}

function infoOf(result: Operation): TensorInfo {
  const dataId: DataId = { operation: result };
  return { dataId, shape: [...result.shape], dtype: result.dtype as Tensor['dtype'] };
}

function tensorOf(result: Operation): Tensor {
  return tf.engine().makeTensorFromTensorInfo(infoOf(result));
}

function operationOf(tensor: TensorInfo): Operation {
  const { operation: traced } = tensor.dataId as Partial<DataId>;
  if (!traced)
    throw untraceable('A tensor that was made outside the model cannot be compiled. Make it inside.');
  return traced;
}

/** The first attempt to read values. It fails the trace even if the program catches the error, or does not wait for it. */
let refusedRead: UserError | undefined;
let onConstant: ((made: Operation) => void) | undefined;

function refuseRead(): UserError {
  refusedRead ??= untraceable(
    "Compiled code cannot read a tensor's values. Use tf.where and the like instead.",
  );
  return refusedRead;
}

function tracingBackend(): KernelBackend {
  return Object.assign(new tf.KernelBackend(), {
    write(values: Values, shape: number[], dtype: DType): DataId {
      const made = constant({ values, shape, dtype });
      onConstant?.(made);
      return { operation: made };
    },
    // A promise that nobody waits for would end the process if it failed.
    read: (): Promise<never> => new Promise(refuseRead),
    readSync(): never {
      throw refuseRead();
    },
    incRef: (): void => undefined,
    refCount: (): number => 1,
    disposeData: (): boolean => true,
    numDataIds: (): number => 0,
    floatPrecision: (): 32 => 32,
    dispose: (): void => undefined,
  });
}

function traceKernel(
  name: string,
  inputs: NamedTensorInfoMap,
  attributes: unknown,
): TensorInfo | TensorInfo[] {
  if (Object.hasOwn(COMPOSITES, name)) {
    const result = COMPOSITES[name]((inputs ?? {}) as Tensors, (attributes ?? {}) as KernelAttributes);
    return infoOf(operationOf(result));
  }
  if (!Object.hasOwn(KERNELS, name))
    throw untraceable(`The TensorFlow.js kernel ${name} cannot be compiled.`);
  const operands = mapValues(inputs ?? {}, (tensor) => operationOf(tensor as TensorInfo));
  const result = KERNELS[name](operands, (attributes ?? {}) as KernelAttributes);
  return Array.isArray(result) ? result.map(infoOf) : infoOf(result);
}

function useTracingBackend(): void {
  if (!tf.findBackendFactory(BACKEND)) {
    tf.registerBackend(BACKEND, tracingBackend, 0);
    for (const { kernelName } of tf.getKernelsForBackend('cpu')) {
      tf.registerKernel({
        kernelName,
        backendName: BACKEND,
        kernelFunc: ({ inputs, attrs }) => traceKernel(kernelName, inputs, attrs),
      });
    }
  }
  tf.setBackend(BACKEND);
}

/**
 * Tells the compiler that `results` are what the well-known `kernel` makes of `operands`. A runtime that has
 * that kernel uses it, and any other the plain operations. Use it only where no gradient has to be derived.
 */
export function fused(
  kernel: FusedOp,
  operands: readonly Tensor[],
  settings: readonly number[],
  results: Tensor[],
): Tensor[] {
  if (tf.getBackend() !== BACKEND) return results;
  return results.map((plain, result) => {
    const inputs = [plain, ...operands].map(operationOf);
    return tensorOf(operation('Fusion', inputs, inputs[0], { kernel, result, settings }));
  });
}

function traceOnce(
  program: Program,
  inputs: Record<string, Spec>,
  specOf: (variable: string) => Spec,
): Graph {
  const graph: Graph = { outputs: {}, writes: {} };
  const source = (op: 'Input' | 'Variable', spec: Spec, name: string): Tensor =>
    tensorOf(operation(op, [], spec, { name }));
  const variables = new Map<string, Tensor>();
  let [masks, sums] = [0, 0];
  const effects: Effects = {
    read: (name) => remember(variables, name, () => tf.keep(source('Variable', specOf(name), name))),
    write: (name, value) => {
      const { shape, dtype } = specOf(name);
      if (value.size !== sizeOf(shape))
        throw untraceable(
          `${name} has the shape [${shape}], and cannot be set to a value of [${value.shape}].`,
        );
      graph.writes[name] = cast(operationOf(value), dtype);
    },
    mask: (shape, probability, value) =>
      tensorOf(operation('Mask', [], { shape, dtype: 'float32' }, { index: masks++, probability, value })),
    sumOverRanks: (value) =>
      tensorOf(operation('SumOverRanks', [operationOf(value)], operationOf(value), { index: sums++ })),
  };
  refusedRead = undefined;
  try {
    tf.tidy(() => {
      const tensors = mapValues(inputs, (spec, name) => source('Input', spec, name));
      graph.outputs = mapValues(program(tensors, effects), operationOf);
    });
  } catch (error) {
    throw refusedRead ?? error;
  } finally {
    tf.dispose([...variables.values()]);
  }
  if (refusedRead) throw refusedRead;
  return graph;
}

/** For a program whose traces differ. It is traced twice more, to find the line that makes the first constant that does. */
function unrepeatable(...given: Parameters<typeof traceOnce>): UserError {
  const problem =
    'This code computed something else when it was traced a second time. It probably draws random numbers of its own, ' +
    "which would be the same for every batch. Use pipe's dropout, or in an objective the `random` that pipe gives it.";
  const nameOf = (made: Operation): string => fingerprint({ outputs: { made }, writes: {} });
  const constants: string[] = [];
  let found: UserError | undefined;
  try {
    onConstant = (made) => constants.push(nameOf(made));
    traceOnce(...given);
    onConstant = (made) => {
      if (constants.shift() !== nameOf(made)) found ??= untraceable(problem);
    };
    traceOnce(...given);
  } finally {
    onConstant = undefined;
  }
  return found ?? new UserError(problem);
}

/** The program whose trace is this graph. Only a runtime that compiles can run it. */
export function programOf({ outputs, writes }: Graph): Program {
  return (_, effects) => {
    for (const [name, value] of Object.entries(writes)) effects.write(name, tensorOf(value));
    return mapValues(outputs, tensorOf);
  };
}

export interface Traced {
  graph: Graph;
  fingerprint: string;
}

function tracing<T>(work: () => T): T {
  useTracingBackend();
  const { stackTraceLimit } = Error;
  // The model's own line lies many frames of TensorFlow.js out.
  Error.stackTraceLimit = 50;
  try {
    return work();
  } catch (error) {
    // TensorFlow.js and the kernels turn down what they cannot do with a plain Error.
    if (!(error instanceof Error) || error.constructor !== Error) throw error;
    throw new UserError(`The model cannot be compiled. ${error.message}${usersFrame(error)}`);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
    tf.setBackend('cpu');
  }
}

function traceAnew(
  program: Program,
  inputs: Record<string, Spec>,
  specOf: (variable: string) => Spec,
  fusions: readonly FusedOp[],
  isFirst: boolean,
): Traced {
  return tracing(() => {
    const graph = traceOnce(program, inputs, specOf);
    const name = fingerprint(graph);
    // TensorFlow.js draws random numbers before the backend sees them, so they would be baked in as constants.
    if (isFirst && name !== fingerprint(traceOnce(program, inputs, specOf)))
      throw unrepeatable(program, inputs, specOf);
    return { graph: simplify(graph, fusions), fingerprint: name };
  });
}

/** The operations just as the program asked for them, with none merged or rewritten. It is for looking at, and not for running. */
export function traceAsWritten(...given: Parameters<typeof traceOnce>): Graph {
  return tracing(() => traceOnce(...given));
}

/** By the shapes of the inputs. A trace holds only while its variables keep their shapes too. */
type Traces = Map<string, Traced & { variables: Operation<'Variable'>[] }>;

const traces = new WeakMap<Program, Traces>();

/** A program is traced once for each set of shapes, however many sessions run it. */
export function trace(
  program: Program,
  inputs: Record<string, Spec>,
  specOf: (variable: string) => Spec,
  fusions: readonly FusedOp[] = [],
): Traced {
  const known = remember(traces, program, (): Traces => new Map());
  const textOf = (spec?: Spec): string => `${spec?.dtype} ${spec?.shape}`;
  const name = JSON.stringify([mapValues(inputs, textOf), fusions]);
  const earlier = known.get(name);
  if (earlier?.variables.every((each) => textOf(each) === textOf(specOf(each.attributes.name))))
    return earlier;
  const traced = traceAnew(program, inputs, specOf, fusions, known.size === 0);
  known.set(name, { ...traced, variables: inOrder(traced.graph).filter((each) => each.op === 'Variable') });
  return traced;
}

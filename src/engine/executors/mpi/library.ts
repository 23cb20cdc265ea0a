// The system's MPI library, called through koffi. MPICH and Open MPI differ only in what their handles are.
import { setTimeout as sleep } from 'node:timers/promises';
import { deserialize, serialize } from 'node:v8';
import type Koffi from 'koffi';
import { errorMessage, UserError } from '../../../common/errors.ts';
import { requireOwn } from '../../../common/package.ts';
import type { Ranks } from '../../../common/ranks.ts';

/** MPI counts in 32-bit integers. */
const MOST_AT_ONCE = 2 ** 28;
const IDLE_MS = 2;

export interface World extends Ranks {
  /** Gives every rank the first one's value. */
  broadcast<Value>(value: Value): Value;
  /** Waits for all ranks. Unlike MPI's own waiting, it leaves the core free. */
  barrier(): Promise<void>;
}

type Library = ReturnType<typeof Koffi.load>;

interface Handles {
  type: string;
  world: unknown;
  float: unknown;
  byte: unknown;
  sum: unknown;
  /** MPI_IN_PLACE, which is a made-up address. */
  inPlace: number;
}

const MPICH: Handles = {
  type: 'int',
  world: 0x44000000,
  float: 0x4c00040a,
  byte: 0x4c00010d,
  sum: 0x58000003,
  inPlace: -1,
};

function handlesOf(library: Library): Handles {
  const text = Buffer.alloc(8192);
  library.func('MPI_Get_library_version', 'int', ['void *', 'void *'])(text, new Int32Array(1));
  if (!text.includes('Open MPI')) return MPICH;
  const [world, float, byte, sum] = ['comm_world', 'float', 'byte', 'op_sum'].map((name) =>
    library.symbol(`ompi_mpi_${name}`, 'char'),
  );
  return { type: 'void *', world, float, byte, sum, inPlace: 1 };
}

function loadLibrary(candidates: readonly string[]): Library {
  let koffi: typeof Koffi;
  try {
    koffi = requireOwn('koffi');
  } catch {
    throw new UserError("`replicas` needs pipe's optional dependency koffi. Run `npm install koffi`.");
  }
  // As it loads, UCX otherwise patches libc's memory functions and moves the heap's end, while Node's threads use both.
  process.env.UCX_MEM_EVENTS ??= 'no';
  const problems: string[] = [];
  for (const name of candidates) {
    try {
      return koffi.load(name, { global: true });
    } catch (error) {
      problems.push(`${name}: ${errorMessage(error)}`);
    }
  }
  throw new UserError(
    `No MPI library could be loaded. Put its path in PIPE_MPI_LIBRARY.\n${problems.join('\n')}`,
  );
}

function* piecesOf(array: Uint8Array | Float32Array): Generator<Uint8Array | Float32Array> {
  for (let at = 0; at < array.length; at += MOST_AT_ONCE) yield array.subarray(at, at + MOST_AT_ONCE);
}

/** An error inside MPI ends the whole job, so no call's status needs a look. */
export function joinWorld(candidates: readonly string[], expectedSize: number): World {
  const library = loadLibrary(candidates);
  const { type, world, float, byte, sum, inPlace } = handlesOf(library);
  const declare = (name: string, ...parameters: string[]): ((...given: unknown[]) => number) =>
    library.func(`MPI_${name}`, 'int', parameters);
  const ask = (name: string): number => {
    const answer = new Int32Array(1);
    declare(name, type, 'void *')(world, answer);
    return answer[0];
  };

  declare('Init', 'void *', 'void *')(null, null);
  const [rank, size] = [ask('Comm_rank'), ask('Comm_size')];
  // Ranks that a launcher of another MPI starts never meet, and each would train alone.
  if (size !== expectedSize) {
    throw new UserError(
      `MPI joined ${size} of ${expectedSize} ranks, so the launcher and the library do not belong together. Set PIPE_MPIEXEC and PIPE_MPI_LIBRARY to one MPI's, and under Slurm also SLURM_MPI_TYPE.`,
    );
  }
  const allReduce = declare('Allreduce', 'intptr_t', 'void *', 'int', type, type, type);
  const broadcast = declare('Bcast', 'void *', 'int', type, 'int', type);
  const startBarrier = declare('Ibarrier', type, 'void *');
  const test = declare('Test', 'void *', 'void *', 'void *');

  function share(bytes: Uint8Array): void {
    for (const piece of piecesOf(bytes)) broadcast(piece, piece.length, byte, 0, world);
  }

  return {
    rank,
    size,
    sum(values) {
      for (const piece of piecesOf(values)) allReduce(inPlace, piece, piece.length, float, sum, world);
    },
    broadcast(value) {
      const own = serialize(rank === 0 ? value : undefined);
      const length = Float64Array.of(own.length);
      share(new Uint8Array(length.buffer));
      const bytes = rank === 0 ? own : Buffer.alloc(length[0]);
      share(bytes);
      return rank === 0 ? value : deserialize(bytes);
    },
    async barrier() {
      const [request, isDone, status] = [new BigInt64Array(1), new Int32Array(1), new BigInt64Array(8)];
      startBarrier(world, request);
      for (test(request, isDone, status); !isDone[0]; test(request, isDone, status)) await sleep(IDLE_MS);
    },
  };
}

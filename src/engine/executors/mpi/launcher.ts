// How ranks are started here: by `srun` inside a Slurm job that has room for them, and otherwise by `mpiexec`.
import { spawnSync } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { UserError } from '../../../common/errors.ts';

const IMPLEMENTATIONS = {
  mpich: {
    libraries: ['libmpich.so.12', 'libmpi.so.12', 'libmpi.12.dylib'],
    slurm: 'pmi2',
    localRank: 'MPI_LOCALRANKID',
    flags: [],
  },
  // By default it binds each rank to one core, whatever its threads.
  openMpi: {
    libraries: ['libmpi.so.40', 'libmpi.40.dylib'],
    slurm: 'pmix',
    localRank: 'OMPI_COMM_WORLD_LOCAL_RANK',
    flags: ['--bind-to', 'none', '--oversubscribe', '--allow-run-as-root'],
  },
};

export interface Launcher {
  /** The command that a rank's own is appended to. */
  words: string[];
  /** The MPI library is the first of these that loads. */
  libraries: string[];
  /** The variable that numbers the ranks of one machine. */
  localRank: string;
  /** Then Slurm says which GPUs a rank may use. */
  isSlurm: boolean;
}

function located(program: string): string | undefined {
  const folders = program.includes('/') ? [''] : (process.env.PATH ?? '').split(delimiter);
  const found = folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
  return found && realpathSync(found);
}

export function launcherFor(replicas: number, threads: number): Launcher {
  const { PIPE_MPIEXEC, PIPE_MPI_LIBRARY, SLURM_JOB_ID, SLURM_NTASKS, SLURM_MPI_TYPE } = process.env;
  const [program, ...flags] = (PIPE_MPIEXEC?.trim() || 'mpiexec').split(/\s+/);
  const isSlurm = SLURM_JOB_ID !== undefined && Number(SLURM_NTASKS) >= replicas;
  const path = located(program);
  if (!path && !(isSlurm && PIPE_MPI_LIBRARY)) {
    throw new UserError(
      `\`replicas\` needs MPI, and there is no \`${program}\`. Install MPICH or Open MPI (\`apt install mpich\`), load its module, or name it in PIPE_MPIEXEC.`,
      ['replicas'],
    );
  }
  const version = path ? spawnSync(program, ['--version'], { encoding: 'utf8' }).stdout : '';
  const mpi = /Open ?(MPI|RTE)/.test(version ?? '') ? IMPLEMENTATIONS.openMpi : IMPLEMENTATIONS.mpich;
  const beside = path ? mpi.libraries.map((name) => join(dirname(path), '..', 'lib', name)) : [];
  const libraries = PIPE_MPI_LIBRARY ? [PIPE_MPI_LIBRARY] : [...beside.filter(existsSync), ...mpi.libraries];
  const mpiexec = [program, ...mpi.flags, ...flags, '-n', `${replicas}`];
  if (!isSlurm) return { words: mpiexec, libraries, localRank: mpi.localRank, isSlurm };
  const words = [
    'srun',
    `--mpi=${SLURM_MPI_TYPE ?? mpi.slurm}`,
    `--ntasks=${replicas}`,
    `--cpus-per-task=${process.env.SLURM_CPUS_PER_TASK ?? threads}`,
    '--input=0',
    '--kill-on-bad-exit=1',
    '--overlap',
  ];
  return { words, libraries, localRank: 'SLURM_LOCALID', isSlurm };
}

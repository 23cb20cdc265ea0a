// Installs the native runtimes that a plain `npm install` cannot be trusted to bring.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { errorCode, UserError } from '../../common/errors.ts';
import { manifest } from '../../common/package.ts';
import { homeOf, SETUP_FILE, type TensorflowSetup } from '../runtimes/home.ts';
import { whyNoNativeBuild } from '../runtimes/onnx/platforms.ts';
import { type Probed, probeOnnx, probeTensorflow } from './probe.ts';

const TFJS_NODE = '@tensorflow/tfjs-node-gpu';
const TFJS_NODE_VERSION = '4.22.0';

type Say = (message: string) => void;

function execute(program: string, words: string[], folder: string, advice: string): string {
  const { status, stdout, stderr, error } = spawnSync(program, words, {
    cwd: folder,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  if (errorCode(error) === 'ENOENT') throw new UserError(`${program} is not on the PATH. ${advice}`);
  if (status === 0) return stdout;
  const tail = (stderr ?? `${error}`).trim().split('\n').slice(-12).join('\n');
  throw new UserError(`${program} failed:\n${tail}\n${advice}`);
}

function npmInstall(
  folder: string,
  name: string,
  version: string,
  runsScripts: boolean,
  advice: string,
): void {
  const project = { private: true, dependencies: { [name]: version }, allowScripts: { [name]: runsScripts } };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(project));
  const flags = ['--prefix', '.', '--no-audit', '--no-fund', `--ignore-scripts=${!runsScripts}`];
  execute('npm', ['install', ...flags], folder, advice);
}

/** Works in a new folder, which replaces the old one only if all goes well. */
function replacing<Result>(home: string, work: (folder: string) => Result): Result {
  const isOwn = [SETUP_FILE, 'node_modules/onnxruntime-node'].some((name) => existsSync(join(home, name)));
  if (!isOwn && existsSync(home) && readdirSync(home).length > 0)
    throw new UserError(
      `${home} holds files that \`pipe setup\` did not put there. Set PIPE_HOME to another folder.`,
    );
  mkdirSync(dirname(home), { recursive: true });
  const folder = mkdtempSync(`${home}.new-`);
  try {
    const result = work(folder);
    rmSync(home, { recursive: true, force: true });
    renameSync(folder, home);
    return result;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export function setUpOnnx(say: Say): Probed {
  const present = probeOnnx();
  if (!present.problem) return present;
  const lacking = whyNoNativeBuild();
  if (lacking) throw new UserError(`${lacking} pipe goes on using its WebAssembly build.`);
  const version = manifest.optionalDependencies['onnxruntime-node'];
  say(`Installing onnxruntime-node ${version} in ${homeOf('onnx')}`);
  // Its install script would only fetch a CUDA provider, which pipe does not use.
  replacing(homeOf('onnx'), (folder) =>
    npmInstall(folder, 'onnxruntime-node', version, false, 'Check that npm reaches its registry.'),
  );
  const installed = probeOnnx();
  if (!installed.problem) return installed;
  throw new UserError(
    `ONNX Runtime's native build does not run here (${installed.problem}). pipe goes on using its WebAssembly build.`,
  );
}

function download(folder: string, say: Say): TensorflowSetup[] {
  say(`Installing ${TFJS_NODE} ${TFJS_NODE_VERSION}, which downloads libtensorflow 2.9 (for CUDA 11.2)`);
  const advice =
    'If the download is blocked, install libtensorflow yourself, and pass its folder as --libtensorflow DIR.';
  npmInstall(folder, TFJS_NODE, TFJS_NODE_VERSION, true, advice);
  return [{ binding: join(folder, 'node_modules', TFJS_NODE, 'lib/napi-v8/tfjs_binding.node'), preload: [] }];
}

/** Compiles the package's binding against an existing libtensorflow. Gives the ways to load it, simplest first. */
function compile(folder: string, prefix: string, say: Say): TensorflowSetup[] {
  const [include, lib] = [join(prefix, 'include'), join(prefix, 'lib')];
  const nodeHeaders = resolve(process.execPath, '../../include/node');
  if (!existsSync(join(nodeHeaders, 'node_api.h'))) {
    throw new UserError(
      `Node's headers are not in ${nodeHeaders}. Use a Node from nodejs.org, nvm or conda-forge, which have them.`,
    );
  }
  say(`Compiling the binding of ${TFJS_NODE} ${TFJS_NODE_VERSION} against ${prefix}`);
  const packed = execute(
    'npm',
    ['pack', '--json', `${TFJS_NODE}@${TFJS_NODE_VERSION}`],
    folder,
    'Check that npm reaches its registry.',
  );
  const archive: string = JSON.parse(packed)[0].filename;
  execute('tar', ['-xzf', archive, 'package/binding'], folder, 'Install tar.');
  rmSync(join(folder, archive));

  const binding = join(folder, 'tfjs_binding.node');
  const words = [
    ...['-std=c++17', '-O2', '-shared', '-fPIC', '-DNODE_GYP_MODULE_NAME=tfjs_binding', '-o', binding],
    ...[
      'package/binding/tfjs_backend.cc',
      'package/binding/tfjs_binding.cc',
      `-I${nodeHeaders}`,
      `-I${include}`,
    ],
    ...[`-L${lib}`, '-ltensorflow', '-ltensorflow_framework', '-Xlinker', '-rpath', '-Xlinker', lib],
    ...(process.platform === 'darwin' ? ['-undefined', 'dynamic_lookup'] : []),
  ];
  execute(
    process.env.CXX || 'c++',
    words,
    folder,
    'The binding needs a C++17 compiler. Install one, or name it in CXX.',
  );
  // conda-forge's build needs a newer C++ library than most systems' Node has already loaded.
  const ownLibrary = [join(lib, 'libstdc++.so.6')].filter((path) => existsSync(path));
  return [{ binding, preload: [] }, ...ownLibrary.map((path) => ({ binding, preload: [path] }))];
}

function checkPrefix(prefix: string): void {
  const header = join(prefix, 'include/tensorflow/c/c_api.h');
  if (existsSync(header)) return;
  throw new UserError(
    `There is no ${header}. Give the folder that holds libtensorflow's include/ and lib/, such as a conda environment.`,
  );
}

export function setUpTensorflow(libtensorflow: string | undefined, say: Say): Probed {
  const prefix = libtensorflow === undefined ? undefined : resolve(libtensorflow);
  if (prefix) checkPrefix(prefix);
  return replacing(homeOf('tensorflow'), (folder) => {
    let problem: string | undefined;
    for (const setup of prefix ? compile(folder, prefix, say) : download(folder, say)) {
      const probed = probeTensorflow(setup);
      problem = probed.problem;
      if (problem) continue;
      writeFileSync(
        join(folder, SETUP_FILE),
        JSON.stringify({ ...setup, binding: relative(folder, setup.binding) }),
      );
      return probed;
    }
    throw new UserError(
      `This TensorFlow does not run here (${problem}). Nothing was changed. Try another build, with --libtensorflow DIR.`,
    );
  });
}

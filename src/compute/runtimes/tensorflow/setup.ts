// `pipe setup tensorflow`: installs tfjs-node-gpu, or compiles its binding against another libtensorflow.
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { UserError } from '../../../common/errors.ts';
import { manifest } from '../../../common/package.ts';
import { CHECK_REGISTRY, execute, npmInstall, replacing } from '../install.ts';
import type { ProbeResult } from '../probe.ts';
import { homeOf, type Notify } from '../provider.ts';
import { BINDING_FILE, type Installation, PACKAGE, probeInstallation, SETUP_FILE } from './installation.ts';

const VERSION = manifest.peerDependencies[PACKAGE];

function download(folder: string, notify: Notify): Installation[] {
  notify(`Installing ${PACKAGE} ${VERSION}, which downloads libtensorflow 2.9 (for CUDA 11.2)`);
  const advice =
    'If the download is blocked, install libtensorflow yourself, and pass its folder as --libtensorflow DIR.';
  npmInstall(folder, PACKAGE, VERSION, true, advice);
  return [{ binding: join(folder, 'node_modules', PACKAGE, BINDING_FILE), preload: [] }];
}

/** Compiles the package's binding against an existing libtensorflow. Gives the ways to load it, simplest first. */
function compile(folder: string, prefix: string, notify: Notify): Installation[] {
  const [include, lib] = [join(prefix, 'include'), join(prefix, 'lib')];
  const nodeHeaders = resolve(process.execPath, '../../include/node');
  if (!existsSync(join(nodeHeaders, 'node_api.h'))) {
    throw new UserError(
      `Node's headers are not in ${nodeHeaders}. Use a Node from nodejs.org, nvm or conda-forge, which have them.`,
    );
  }
  notify(`Compiling the binding of ${PACKAGE} ${VERSION} against ${prefix}`);
  const packed = execute('npm', ['pack', '--json', `${PACKAGE}@${VERSION}`], folder, CHECK_REGISTRY);
  const archive: string = JSON.parse(packed)[0].filename;
  execute('tar', ['-xzf', archive, 'package/binding'], folder, 'Install tar.');
  rmSync(join(folder, archive));

  const binding = join(folder, 'tfjs_binding.node');
  const sources = ['package/binding/tfjs_backend.cc', 'package/binding/tfjs_binding.cc'];
  const words = [
    ...['-std=c++17', '-O2', '-shared', '-fPIC', '-DNODE_GYP_MODULE_NAME=tfjs_binding', '-o', binding],
    ...[...sources, `-I${nodeHeaders}`, `-I${include}`],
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
  return [[], ...ownLibrary.map((path) => [path])].map((preload) => ({ binding, preload, prefix }));
}

function checkPrefix(prefix: string): void {
  const header = join(prefix, 'include/tensorflow/c/c_api.h');
  if (existsSync(header)) return;
  throw new UserError(
    `There is no ${header}. Give the folder that holds libtensorflow's include/ and lib/, such as a conda environment.`,
  );
}

export function setUp(libtensorflow: string | undefined, notify: Notify): ProbeResult {
  const prefix = libtensorflow === undefined ? undefined : resolve(libtensorflow);
  if (prefix) checkPrefix(prefix);
  return replacing(homeOf('tensorflow'), SETUP_FILE, (folder) => {
    let problem: string | undefined;
    for (const setup of prefix ? compile(folder, prefix, notify) : download(folder, notify)) {
      const probed = probeInstallation(setup);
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

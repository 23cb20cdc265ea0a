// `pipe setup onnx`: installs the native build, which npm drops without a word if anything goes wrong.
import { UserError } from '../../../common/errors.ts';
import { manifest } from '../../../common/package.ts';
import { CHECK_REGISTRY, npmInstall, replacing } from '../install.ts';
import { type ProbeResult, probe } from '../probe.ts';
import { homeOf, type Notify } from '../provider.ts';

export const VERSION = manifest.optionalDependencies['onnxruntime-node'];

/** The platforms that the package onnxruntime-node has a binary for. */
const BUILT_FOR = ['linux x64', 'linux arm64', 'darwin arm64', 'win32 x64', 'win32 arm64'];

/** The reason, if installing the package again cannot help on this machine. */
export function whyNoNativeBuild(): string | undefined {
  const platform = `${process.platform} ${process.arch}`;
  if (BUILT_FOR.includes(platform)) return undefined;
  return platform === 'darwin x64'
    ? 'ONNX Runtime has no native build for Intel Macs. (On Apple silicon, install the arm64 build of Node.)'
    : `ONNX Runtime has no native build for ${platform}.`;
}

export function setUp(notify: Notify): ProbeResult {
  const present = probe('onnx');
  if (!present.problem) return present;
  const unsupported = whyNoNativeBuild();
  if (unsupported) throw new UserError(`${unsupported} pipe goes on using its WebAssembly build.`);
  notify(`Installing onnxruntime-node ${VERSION} in ${homeOf('onnx')}`);
  // Its install script would only fetch a CUDA provider, which pipe does not use.
  replacing(homeOf('onnx'), 'node_modules/onnxruntime-node', (folder) =>
    npmInstall(folder, 'onnxruntime-node', VERSION, false, CHECK_REGISTRY),
  );
  const installed = probe('onnx');
  if (!installed.problem) return installed;
  throw new UserError(
    `ONNX Runtime's native build does not run here (${installed.problem}). pipe goes on using its WebAssembly build.`,
  );
}

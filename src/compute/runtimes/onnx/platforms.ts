/** Those that the package onnxruntime-node has a binary for. */
const BUILT_FOR = ['linux x64', 'linux arm64', 'darwin arm64', 'win32 x64', 'win32 arm64'];

/** A sentence, on a machine where installing the package again cannot help. */
export function whyNoNativeBuild(): string | undefined {
  const platform = `${process.platform} ${process.arch}`;
  if (BUILT_FOR.includes(platform)) return undefined;
  return platform === 'darwin x64'
    ? 'ONNX Runtime has no native build for Intel Macs. (On Apple silicon, install the arm64 build of Node.)'
    : `ONNX Runtime has no native build for ${platform}.`;
}

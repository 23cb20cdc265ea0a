// Preloaded into pipe's processes. ONNX Runtime's native build then fails to load, as on an old system.
const dlopen = process.dlopen;
process.dlopen = (module, path, ...rest) => {
  if (path.includes('onnxruntime')) throw new Error("version `GLIBC_2.99' not found");
  return dlopen(module, path, ...rest);
};

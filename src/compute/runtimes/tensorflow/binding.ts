// tfjs-node-gpu's native module, used directly. Its JavaScript would run one kernel at a time.
import { requireOwn } from '../../../common/package.ts';
import type { Shape, Values } from '../../../tensors/arrays.ts';

export interface Binding {
  TF_Version: string;
  isUsingGpuDevice(): boolean;
  createTensor(shape: Shape, type: number, values: Values): number;
  tensorDataSync(tensor: number): Values;
  deleteTensor(tensor: number): void;
  loadSavedModel(folder: string, tags: string): number;
  /** The names are joined by commas. */
  runSavedModel(model: number, inputs: number[], inputNames: string, outputNames: string): { id: number }[];
  deleteSavedModel(model: number): void;
}

/** TensorFlow reads these once, as it loads. The user's own values win. */
const DEFAULTS = {
  TF_CPP_MIN_LOG_LEVEL: '3',
  TF_ENABLE_ONEDNN_OPTS: '1',
  // Several workers may share a GPU.
  TF_FORCE_GPU_ALLOW_GROWTH: 'true',
  // The same bytes every time, and float32 that really is float32.
  TF_DETERMINISTIC_OPS: '1',
  NVIDIA_TF32_OVERRIDE: '0',
};

export function loadBinding(path: string, threads: number): Binding {
  for (const [name, value] of Object.entries(DEFAULTS)) process.env[name] ??= value;
  process.env.TF_NUM_INTRAOP_THREADS = `${threads}`;
  // A second operator at a time fills the gaps that small ones leave, and changes no result.
  process.env.TF_NUM_INTEROP_THREADS = `${Math.min(2, threads)}`;
  return requireOwn(path);
}

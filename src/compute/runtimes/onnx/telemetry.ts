// ONNX Runtime's native build sends usage reports to Microsoft, unless it finds this variable as it starts.
import { setNativeVariable } from '../../../common/environment.ts';

const VARIABLE = 'ORT_DISABLE_TELEMETRY';

export const NO_TELEMETRY = { [VARIABLE]: '1' };

/** Throws if it cannot, and then the native build must not be loaded. */
export function disableTelemetry(): void {
  setNativeVariable(VARIABLE, '1');
}

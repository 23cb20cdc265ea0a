// Makes the plugins that ship with pipe known, so that no pipeline has to list them. Every entry point imports this.
import { distillation } from '../objectives/distillation.ts';
import { reconstruction } from '../objectives/reconstruction.ts';
import { addBuiltIn } from '../plugins/define.ts';
import { components, raisedVersions } from '../xirl/index.ts';

for (const part of [...components, distillation, reconstruction])
  addBuiltIn(part, raisedVersions.get(part) ?? 1);

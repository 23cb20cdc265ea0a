// A kernel is described by plain data, so that equal layers share one.
import type { Kernel, Machine } from './kernel.ts';
import { loopKernel } from './loop.ts';
import { maskKernel } from './mask.ts';
import { poolKernel } from './pool.ts';
import { productKernel } from './product.ts';
import { gatherKernel, scatterKernel } from './rows.ts';
import { transformKernel } from './transform.ts';

const GENERATORS = {
  loop: loopKernel,
  product: productKernel,
  transform: transformKernel,
  pool: poolKernel,
  gather: gatherKernel,
  scatter: scatterKernel,
  mask: maskKernel,
};

type Specs = { [Type in keyof typeof GENERATORS]: Parameters<(typeof GENERATORS)[Type]>[0] };

export type KernelSpec<Types extends keyof Specs = keyof Specs> = {
  [Type in Types]: { type: Type; spec: Specs[Type] };
}[Types];

export function kernelOf<Type extends keyof Specs>(
  { type, spec }: KernelSpec<Type>,
  machine: Machine,
): Kernel {
  const generators: { [Each in keyof Specs]: (spec: Specs[Each], machine: Machine) => Kernel } = GENERATORS;
  return generators[type](spec, machine);
}

import './sequential.ts';
import './resnet.ts';
import './transformer.ts';
import './vit.ts';

export { architectures } from '../blueprint.ts';

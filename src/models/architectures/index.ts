import './sequential.ts';
import './resnet.ts';
import './transformer.ts';
import './unet.ts';
import './vit.ts';
import '../pretrained/architecture.ts';
import '../tfjs/saved.ts';

export { architectures } from '../blueprint.ts';
